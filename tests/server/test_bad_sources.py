"""Whatever is wrong with a server, the application's result is right, and the wait is once."""

import json
import os
import signal
import socket

import pytest

from clfarm.binaries.fetch.pause import Pause
from clfarm_farm.backend.tokens import Tokens
from tests.server.applications import PREBUILT, WAIT, program_id, settle, start
from tests.support.farm import Cluster, eventually
from tests.support.kernels import writes
from tests.support.proxy import answer, proxy
from tests.support.server import Server
from tests.support.user import APPLICATION, User

FILES = {"k.cl": writes(7), "other.cl": writes(8)}
HASTY = {"CLFARM_FETCH_SECONDS": ""}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A server whose farm has built the files, and that a test may break if it mends it again."""
    with Cluster(tmp_path_factory.mktemp("own")) as cluster, Server(cluster) as server:
        cluster.start_worker("oclgrind")
        owner = User(cluster.folder / "owner", cluster.variables).use("oclgrind")
        owner.write(FILES)
        owner.submit(*FILES)
        yield server


@pytest.fixture
def customer(own, tmp_path):
    user = own.user(tmp_path, "submit", name=f"t{os.urandom(4).hex()}").use("oclgrind")
    user.write(FILES)
    return user


@pytest.fixture
def front(own, customer):
    with proxy(own) as running:
        customer.variables["CLFARM_URL"] = running.url
        yield running


def from_source(user, why, env=None):
    """The application must compile, say why, and keep nothing."""
    process = start(user, APPLICATION, json.dumps({"source": "k.cl", "options": []}), env=env)
    printed, said = process.communicate()
    assert process.returncode == 0, said
    seen = json.loads(printed)
    assert (seen["value"], seen["fetched_from"]) == (7, None)
    assert why in seen["reason"]
    assert user.variables["CLFARM_TOKEN"][14:54] not in printed + said
    assert not list(user.home.glob("fetched/*/*.bin"))
    return said


def is_download(request):
    return "/binaries/" in request.path


def flipped(data):
    return data[:-20] + bytes([data[-20] ^ 1]) + data[-19:]


def test_the_proxy_itself_changes_nothing(customer, front):
    assert customer.application(env=PREBUILT)["fetched_from"] == "server"


@pytest.mark.parametrize("part", ["lookup", "binary", "signature"])
def test_an_altered_reply_is_refused_and_the_server_is_left_alone(customer, front, part):
    def change(request, status, headers, body):
        if part == "signature":
            del headers["clfarm-signature"]
        elif is_download(request) == (part == "binary"):
            body = flipped(body)
        return status, headers, body

    front.change = change
    assert "is not asked again for 60" in from_source(customer, "does not match its signature")
    asked = len(front.requests)
    assert from_source(customer, "server: it is left alone until") == ""
    assert len(front.requests) == asked


def test_a_true_reply_for_another_program_is_refused(customer, front):
    ours, other = (program_id(customer, name).encode() for name in FILES)
    front.ask = lambda data: data.replace(ours, other)
    from_source(customer, "does not match its signature")


def test_a_true_reply_to_an_earlier_request_is_refused(customer, front, tmp_path):
    replies = {}
    front.change = lambda request, *reply: replies.setdefault(request.path, reply)
    customer.application(env=PREBUILT | {"CLFARM_HOME": str(tmp_path / "earlier")})
    from_source(customer, "does not match its signature")


def test_a_redirect_is_not_followed(customer, front, own):
    front.change = lambda request, *reply: (307, {"location": f"{front.url}/elsewhere"}, b"")
    from_source(customer, "put the address that it redirects to in CLFARM_URL")
    assert front.requests == ["/api/v1/lookups"]


@pytest.mark.parametrize("how", ["silent", "dripping"])
def test_a_stalled_server_is_given_up_on_even_by_one_who_would_wait(customer, front, how):
    def stall(request, status, headers, body):
        if how == "dripping":
            answer(request, status, headers, b"", 10**6)
            while not front.stopping.wait(0.05):
                request.wfile.write(b" ")
        request.stall()

    front.change = stall
    from_source(customer, "stalled", HASTY | {"CLFARM_WAIT": "3600"})
    from_source(customer, "left alone")
    assert len(front.requests) == 1


def test_a_server_that_is_killed_in_the_middle_of_a_download(own, customer, tmp_path):
    with Server(own.cluster) as doomed, proxy(doomed) as front:

        def die(request, status, headers, body):
            if not is_download(request):
                return status, headers, body
            answer(request, status, headers, body[: len(body) // 2], len(body))
            doomed.process.kill()
            request.connection.shutdown(socket.SHUT_RDWR)
            return None

        front.change = die
        from_source(customer, "the connection broke", {"CLFARM_URL": front.url})
        doomed.process.wait()
        from_source(customer, "no connection", {"CLFARM_URL": doomed.url})


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_token_that_has_ended_is_named_as_the_cause(own, customer, end):
    token = own.token("fetch", name=end, lasts=0.001 if end == "expired" else None)
    if end == "revoked":
        assert own.request("GET", "/api/v1/self-tests/" + "0" * 32, token).status == 404
        Tokens(own.cluster.client).revoke(end)
    said = from_source(customer, end, {"CLFARM_TOKEN": token})
    assert end in said
    # The pause is for that token alone.
    assert customer.application(env=PREBUILT)["fetched_from"] == "server"


@pytest.mark.parametrize(
    ("variables", "why"),
    [
        ({"CLFARM_TOKEN": ""}, "CLFARM_TOKEN is not set"),
        ({"CLFARM_TOKEN": "secret"}, "CLFARM_TOKEN does not hold a token"),
        ({"CLFARM_URL": "http://me:secret@127.0.0.1"}, "CLFARM_URL is not a server's URL"),
        ({"CLFARM_WAIT": "long"}, "is not a time for wait"),
    ],
)
def test_a_bad_setting_costs_only_the_binary(customer, variables, why):
    said = from_source(customer, why, variables)
    assert (why in said, "secret" in said) == (True, False)


@pytest.mark.parametrize("name", ["redis", "garage"])
def test_with_redis_or_s3_away_the_application_compiles(own, customer, name):
    away = getattr(own.cluster.servers, name)
    # This server has no binary in its memory.
    with Server(own.cluster) as fresh:
        customer.variables["CLFARM_URL"] = fresh.url
        os.kill(away.pid, signal.SIGKILL)
        try:
            said = from_source(customer, "cannot reach the farm's Redis or S3")
            health = fresh.request("GET", "/healthz")
        finally:
            away.stop()
            away.start()
        assert str(away.port) not in said
        assert (health.status, health.json()) == (
            503,
            {"redis": name != "redis", "s3": name == "redis"},
        )
        eventually(lambda: fresh.request("GET", "/healthz").status == 200)
        assert customer.variables["CLFARM_TOKEN"][14:54] not in fresh.log.read_text()


def test_a_stalled_s3_ends_the_wait_for_a_program_that_it_cannot_store(own, customer):
    customer.write({"k.cl": writes(7)})
    with Server(own.cluster) as fresh:
        # At its end, the application gives the upload that long.
        customer.variables |= {"CLFARM_URL": fresh.url, "CLFARM_FETCH_SECONDS": "4"}
        os.kill(pid := own.cluster.servers.garage.pid, signal.SIGSTOP)
        try:
            said = from_source(customer, "cannot reach the farm's Redis or S3", env=WAIT)
        finally:
            os.kill(pid, signal.SIGCONT)
    assert "It is not asked again" in said


def test_a_program_that_is_too_large_does_not_keep_the_next_from_the_farm(own, customer):
    customer.write({"large.cl": writes(1, f"// {'x' * 30_000}\n"), "small.cl": writes(2)})
    script = (
        "import pathlib, clfarm, pyopencl\n"
        "context = pyopencl.create_some_context(interactive=False)\n"
        "for name in ('large.cl', 'small.cl'): clfarm.build(context, pathlib.Path(name))\n"
        "print([lookup.fetched_from for lookup in clfarm.lookups()])"
    )
    with Server(own.cluster, "--max-request", "20K") as strict:
        ran = customer.python(script, env=WAIT | {"CLFARM_URL": strict.url})
    assert ran.stdout == "[None, 'server']\n"
    assert "the farm did not take large: the request is over" in ran.stderr


def test_a_damaged_binary_is_dropped_and_built_again(own, customer):
    customer.write({"k.cl": writes(7)})
    (build,) = User(customer.root, own.cluster.variables).use("oclgrind").submit("k.cl")
    own.cluster.client.store.bucket.put(f"blobs/{build['binary']['sha256']}", b"damaged")
    seen = customer.application(env=WAIT | PREBUILT)
    assert (seen["fetched_from"], seen["value"]) == ("server", 7)
    settle(own.cluster)


def test_each_failure_in_a_row_doubles_the_pause(tmp_path, monkeypatch):
    monkeypatch.setenv("CLFARM_HOME", str(tmp_path))
    pause, lengths = Pause("a source"), []

    def age():
        (path,) = tmp_path.glob("paused/*")
        stored = json.loads(path.read_text())
        path.write_text(json.dumps(stored | {"at": stored["at"] - stored["seconds"]}))

    for _ in range(6):
        lengths.append(pause.start("it is down"))
        assert "it is down" in Pause("a source").reason()
        assert (pause.start("again"), Pause("another").reason()) == (None, None)
        age()
        assert pause.reason() is None
    assert lengths == [60, 120, 240, 480, 900, 900]
    pause.end()
    assert pause.start("it is down") == 60
