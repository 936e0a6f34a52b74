"""What each scope may ask of the commands' routes, and the requests that they refuse."""

import re

import msgspec
import pytest
from msgspec.structs import replace

from clfarm.binaries.server.messages import SentProgram, Upload
from clfarm.binaries.server.token import SCOPES, covers
from clfarm.programs.scan import scan
from clfarm_farm.backend import submitting
from clfarm_farm.builds.request import Request, Terms
from clfarm_farm.projects.selection import Selection
from clfarm_farm.releases.catalog import CatalogQuery, WantedProgram
from clfarm_farm.remote.messages import DeviceRequests, NewSubmission, SentRequest
from clfarm_farm.server.api import ROUTES, submissions
from tests.support.jobs import CARD, announce, card, keys, serve, submit
from tests.support.kernels import writes

# A route that is not here must need `submit`, so opening one to more tokens is a decision.
OPEN_TO = {
    "fetch": {
        *("look_up", "download_binary", "download_self_test"),
        *("describe_token", "list_targets", "find_offers"),
    },
    "read": {
        *("list_devices", "show_status", "show_submission", "compare_trials", "await_update"),
        *("show_build", "download_log", "download_build"),
    },
}


def post(server, path, token, body):
    return server.request("POST", f"/api/v1{path}", token, body=msgspec.json.encode(body))


def test_each_route_admits_only_its_scopes(idle_server):
    tokens = {scope: idle_server.token(scope) for scope in SCOPES}
    for route in ROUTES:
        name, path = route.handler.__name__, re.sub(r"{\w+}", "0", route.path)
        needed = next((scope for scope, names in OPEN_TO.items() if name in names), "submit")
        assert idle_server.request(route.method, path).status == 401, name
        for scope, token in tokens.items():
            status = idle_server.request(route.method, path, token).status
            assert status in ((200, 400) if covers(scope, needed) else (403,)), (name, scope)


def test_a_fetch_token_learns_no_name_and_gets_no_offline_build(idle_server):
    farm, token = idle_server.cluster.client, idle_server.token("fetch")
    announce(farm, host="private-host")
    offline = card(name="plain:chip", type="offline")
    submit(farm, {"private-name": writes(1)}, (CARD, offline))
    build, _ = serve(farm), serve(farm, offline)
    ours, theirs = (
        post(idle_server, "/offers", token, CatalogQuery(one, [WantedProgram(build.program_id)]))
        for one in (CARD.fingerprint, offline.fingerprint)
    )
    assert ours.json()["entries"][0]["offer"]["code"]["sha256"] == build.binary.sha256
    assert theirs.json()["entries"][0]["offer"] is None
    targets = idle_server.request("GET", "/api/v1/targets", token)
    assert len(targets.json()["targets"]) == 1
    assert not re.search(f"private|{build.id}", (ours.data + targets.data).decode())


SNAPSHOT = scan(writes(1))
UPLOAD = Upload.of([SNAPSHOT])
(SENT,) = UPLOAD.programs
_READS_A_FILE = SNAPSHOT.program._replace(options=("-include", "other.h"))
REFUSED = SentProgram(_READS_A_FILE.identify(), _READS_A_FILE, SENT.paths)


def submission(sent=SENT, sources=UPLOAD.sources, device=CARD, **request):
    requests = DeviceRequests(device.fingerprint.id, [SentRequest("k", sent.id, **request)])
    return NewSubmission("test", Selection(), [requests], Upload([sent], sources))


def without_sources(sent):
    return replace(submission(sent), upload=Upload([], []), without_sources=[sent])


BAD = {
    "wrong id": (submission(replace(SENT, id="0" * 64)), 400, "does not match its id"),
    "wrong id, no source": (without_sources(replace(SENT, id="0" * 64)), 400, "match its id"),
    "missing source": (submission(sources=[]), 400, "lacks one of its sources"),
    "other source": (submission(sources=[b"kernel"]), 400, "lacks one of its sources"),
    "refused option": (submission(REFUSED), 400, "-include"),
    "too many paths": (submission(paths=("a", "b")), 400, "one path for each file"),
    "missing program": (replace(submission(), upload=Upload([], [])), 400, "not in the upload"),
    "unknown device": (submission(device=card(name="Other")), 409, "has no device"),
    "nightly": (replace(submission(), terms=Terms(nightly=True)), 403, "nightly"),
    "too large": (submission(sources=[bytes(2**22)]), 413, "limit of 4"),
}


@pytest.mark.parametrize(("body", "status", "cause"), BAD.values(), ids=BAD)
def test_a_bad_submission_leaves_nothing(idle_server, body, status, cause):
    announce(farm := idle_server.cluster.client)
    token, before = idle_server.token("submit"), keys(farm, "programs/")
    reply = post(idle_server, "/submissions", token, body)
    assert (reply.status, cause in reply.json()["cause"]) == (status, True), reply.data
    assert (farm.jobs.pending(), keys(farm, "programs/")) == (0, before)


def test_a_program_without_its_sources_is_never_queued(idle_server):
    announce(farm := idle_server.cluster.client)
    token = idle_server.token("submit")
    reply = post(idle_server, "/submissions", token, without_sources(SENT))
    assert reply.json() == {"result": None, "needed": [SENT.id]}
    # As when its build leaves the index while the server is submitting it.
    unsent = SNAPSHOT._replace(texts=submissions._Unsent())
    requests = [Request("other", scan(writes(2))), Request("k", unsent)]
    with pytest.raises(submissions._SourcesNeededError):
        submitting.submit(farm, "test", lambda _: requests, [CARD], Terms())
    assert farm.jobs.pending() == 0
    assert post(idle_server, "/submissions", token, submission()).json()["result"]
    assert farm.store.snapshot(SENT.id).texts == SNAPSHOT.texts
