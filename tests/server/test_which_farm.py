"""Whether a command uses a server, the farm's credentials or the local farm; and `doctor`."""

import contextlib
import json
import re
import sys

import pytest

from clfarm.binaries.server.address import ServerAddress
from clfarm.binaries.server.token import Token
from clfarm_farm.backend.tokens import Tokens
from clfarm_workers.doctor.server_checks import check_server
from clfarm_workers.local.state import FarmFolder
from tests.support.jobs import announce, card
from tests.support.kernels import writes
from tests.support.user import User

NEED_CREDENTIALS = [
    ("gc",),
    ("reindex",),
    ("publish", "k.cl", "--to", "site", "--url", "https://example.invalid/site"),
    ("release", "list"),
    ("nightly", "list"),
    ("compare", "s-" + "0" * 18, "s-" + "1" * 18),
    ("report", "s-" + "0" * 18),
    ("token", "list"),
]


def test_a_command_that_needs_credentials_says_so_and_starts_no_farm(
    idle_server, terminal, tmp_path
):
    user = idle_server.user(tmp_path, "submit")
    user.write({"k.cl": writes(1)})
    runs = [terminal.clfarm(user, *command, status=3) for command in NEED_CREDENTIALS]
    runs += [user.clfarm(command, status=3) for command in ("worker", "scheduler")]
    for ran in runs:
        assert "needs the farm's own credentials" in ran.stderr
    assert not (user.home / "farm").exists()


@pytest.mark.parametrize(
    ("in_file", "uses_server"),
    [((), False), (("url",), False), (("url", "redis_url"), False), (("redis_url",), True)],
)
def test_credentials_outrank_a_url_unless_only_they_are_in_the_file(
    idle_server, terminal, tmp_path, in_file, uses_server
):
    variables = idle_server.cluster.variables | idle_server.variables("fetch")
    config = tmp_path / "config.toml"
    config.write_text("".join(f'{k} = "{variables.pop("CLFARM_" + k.upper())}"\n' for k in in_file))
    user = User(tmp_path, variables | {"CLFARM_CONFIG": str(config)})
    ran = terminal.clfarm(user, "status", status=None)
    assert (ran.status, "has scope fetch" in ran.stderr) == (3 * uses_server, uses_server)
    terminal.clfarm(user, "token", "list")


def test_serve_uses_and_holds_the_local_farm_whatever_the_url_says(terminal, tmp_path, monkeypatch):
    # None of these commands may connect to the URL, and no name under .invalid resolves.
    user = User(tmp_path, {"CLFARM_URL": "https://farm.invalid"})
    monkeypatch.setenv("CLFARM_HOME", str(user.home))
    with contextlib.ExitStack() as stack:
        stack.callback(terminal.clfarm, user, "down")
        user.clfarm("up", "--no-worker")
        assert FarmFolder().last_use() is not None
        server = stack.enter_context(user.start("serve", "--listen", "127.0.0.1:0"))
        stack.callback(server.kill)
        url = re.search(r"http://\S+", server.stderr.readline())[0]
        assert FarmFolder().last_use() is None
        assert "names only a server" in terminal.clfarm(user, "token", "list", status=3).stderr
        user.variables["CLFARM_URL"] = url
        token = terminal.clfarm(user, "token", "create", "me", "--scope", "read").stdout
        user.variables["CLFARM_TOKEN"] = token.strip()
        ran = user.run(sys.executable, "-X", "importtime", "-m", "clfarm_cli", "status")
        assert "has no worker" in ran.stdout
        assert not re.search(r"\| +(fastapi|boto3)\n", ran.stderr)


def findings(ran):
    checks = json.loads(ran.stdout)["checks"]
    return {one["subject"]: (one["result"], one["finding"]) for one in checks}


def test_doctor_checks_the_server_and_never_prints_the_token(server, tmp_path):
    user = server.user(tmp_path, "fetch", lasts=3600)
    ran = user.clfarm("doctor", "--json", status=None)
    found = findings(ran)
    results = [found[subject][0] for subject in ("server", "token", "signature", "match")]
    assert results == ["ok", "warning", "ok", "ok"]
    assert "has scope fetch, and expires on" in found["token"][1]
    assert not {"redis", "bucket", "workers"} & set(found)
    assert user.variables["CLFARM_TOKEN"].split("_")[2] not in ran.stdout + ran.stderr


def test_doctor_tells_a_strange_device_a_revoked_token_and_a_wrong_path_apart(idle_server):
    announce(farm := idle_server.cluster.client)
    token = Token.parse(idle_server.token("read", name="doctor"))

    def results(url=idle_server.url):
        checks = check_server(ServerAddress(url, token), [card(driver="2.0")])
        return {one.subject: one.result for one in checks}

    fine = dict.fromkeys(("server", "token", "signature", "workers"), "ok")
    assert results() == fine | {"match": "warning"}
    assert results(f"{idle_server.url}/elsewhere") == {"server": "failed"}
    Tokens(farm).revoke("doctor")
    assert results() == {"server": "ok", "token": "failed"}
