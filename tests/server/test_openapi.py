"""Schemathesis against the API's own description.

For a longer run: CLFARM_TEST_EXAMPLES=300 pytest -s --timeout 0 tests/server/test_openapi.py
"""

import os
import subprocess
import sys

import msgspec

from clfarm.binaries.server import messages as lookups
from clfarm.programs.scan import scan
from clfarm_farm.projects.selection import Selection
from clfarm_farm.releases.catalog import CatalogQuery, WantedProgram
from clfarm_farm.remote import messages
from clfarm_farm.server.api import ROUTES
from tests.support.farm import clean_environment
from tests.support.jobs import CARD, announce, serve, submit
from tests.support.kernels import writes

EXAMPLES = int(os.environ.get("CLFARM_TEST_EXAMPLES", 0))
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


def real_values(farm):
    """Parameters and bodies that the farm knows, since no generated id or hash would be."""
    announce(farm)
    result, device = submit(farm, {"k": writes(1)}), CARD.fingerprint
    build, new = serve(farm), scan(writes(2))
    upload = lookups.Upload.of([new])
    requests = [messages.DeviceRequests(device.id, [messages.SentRequest("new", new.id)])]
    return {
        "submission": result.submission.id,
        "build": build.id,
        "fingerprint": device.id,
        "program": build.program_id,
        "sha256": build.binary.sha256,
        "look_up": lookups.LookupQuery(build.program_id, device),
        "send_programs": lookups.ProgramOrders(
            "test", [lookups.ProgramOrder("new", new.id, device.id)], upload
        ),
        "find_offers": CatalogQuery(device, [WantedProgram(build.program_id)]),
        "await_update": messages.UpdateQuery.of(result, wait=False),
        "select_devices": Selection(["card"]),
        "submit": messages.NewSubmission("test", Selection(), requests, upload),
        "cancel": messages.Cancellation(build.id),
    }


def test_no_request_gets_a_server_error_or_a_reply_that_is_not_described(idle_server, tmp_path):
    description = idle_server.request("GET", "/api/v1/openapi.json").json()
    values = real_values(idle_server.cluster.client)
    for route in ROUTES:
        operation = description["paths"][route.path][route.method.lower()]
        for parameter in operation["parameters"]:
            if parameter["name"] in values:
                parameter["example"] = values[parameter["name"]]
        if body := values.get(route.handler.__name__):
            operation["requestBody"]["content"]["application/json"]["example"] = body
    (tmp_path / "openapi.json").write_bytes(msgspec.json.encode(description))
    phases = "examples,coverage,fuzzing" if EXAMPLES else "examples,fuzzing"
    ran = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", "openapi.json"),
            *("--url", idle_server.url, "--checks", ",".join(CHECKS), "--phases", phases),
            *("--header", f"Authorization: Bearer {idle_server.token('submit')}"),
            *("--max-examples", str(EXAMPLES or 3), "--seed", "1", "--no-shrink", "--no-color"),
            *("--generation-database", "none", "--suppress-health-check", "all"),
            "--continue-on-failure",
        ],
        cwd=tmp_path,
        env=clean_environment() | {"no_proxy": "*"},
        capture_output=True,
        text=True,
    )
    print(ran.stdout, ran.stderr)
    assert ran.returncode == 0
    assert f"Tested: {len(ROUTES)}\n" in ran.stdout
    assert "Traceback" not in idle_server.log.read_text()
