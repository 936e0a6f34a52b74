"""Waiting for a submission through a server."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from clfarm.binaries.server.address import ServerAddress
from clfarm.binaries.server.token import Token
from clfarm_farm.backend.submitting import Submitted
from clfarm_farm.backend.tokens import Tokens
from clfarm_farm.remote.client import RemoteClient
from clfarm_farm.remote.messages import UpdateQuery
from tests.support.farm import eventually
from tests.support.jobs import CARD, announce, serve, submit
from tests.support.kernels import writes
from tests.support.user import User


@pytest.fixture
def farm(idle_server):
    return idle_server.cluster.client


@contextlib.contextmanager
def waiting_for(server, token, result):
    """Yields the notes and the results so far. The builds must end within the block."""
    notes, seen = [], []
    client = RemoteClient(ServerAddress(server.url, Token.parse(token)), notes.append)
    pool = ThreadPoolExecutor(1)
    future = pool.submit(client.wait, Submitted(result, {}), 30, seen.append)
    pool.shutdown(wait=False)
    yield notes, seen
    assert {row.build.status for row in future.result(120).rows} == {"ok"}


def test_an_absent_worker_and_a_retired_device_end_the_wait_as_with_credentials(
    idle_server, farm, terminal, tmp_path
):
    farm.fleet.leave([announce(farm)])
    users = (User(tmp_path, idle_server.cluster.variables), idle_server.user(tmp_path, "submit"))
    users[0].write({"k.cl": writes(1)})
    notes = []
    for user in users:
        ran = terminal.clfarm(user, "submit", "k.cl", "--patience", 0, status=3)
        submission = ran.stdout.split()[-1]
        notes.append(ran.stderr.replace(submission, ""))
    assert notes[1] == notes[0]
    assert "has no worker now" in notes[1]
    farm.fleet.retire(CARD)
    theirs, ours = (terminal.clfarm(one, "show", submission, "--wait", status=3) for one in users)
    assert ours == theirs
    assert "is not expected back" in ours.stderr


def test_an_update_holds_only_the_builds_that_changed(idle_server, farm):
    result = submit(farm, {f"k{n}": writes(n) for n in range(20)})
    ended, running = serve(farm), farm.jobs.claim(CARD.queue, "here:1")
    path, token = f"/api/v1/submissions/{result.submission.id}/updates", idle_server.token("read")

    def update(known):
        body = msgspec.json.encode(UpdateQuery.of(known, wait=False))
        builds = idle_server.request("POST", path, token, body=body).json()["builds"]
        return {one["id"]: one["status"] for one in builds}

    assert update(result) == {ended.id: "ok", running.id: "running"}
    client = RemoteClient(ServerAddress(idle_server.url, Token.parse(token)), print)
    assert update(client.result(result.submission.id)) == {}


def test_a_wait_outlasts_a_restart_of_the_server_and_a_wiped_redis(idle_server, farm):
    result = submit(farm, {"a": writes(1), "b": writes(2)})
    with waiting_for(idle_server, idle_server.token("read"), result) as (notes, seen):
        serve(farm)
        eventually(lambda: seen and len(seen[-1].pending) == 1)
        idle_server.__exit__()
        eventually(lambda: any("retrying for" in note for note in notes))
        farm.redis.flushall()
        idle_server.start()
        Tokens(farm).restore(print)
        eventually(lambda: any("queued again" in note for note in notes))
        serve(farm)


def test_a_wait_at_its_tokens_rate_slows_down_without_a_note(idle_server, farm):
    announce(farm)
    result, token = submit(farm, {"k": writes(1)}), idle_server.token("read", rate=1)
    serve(farm)
    eventually(lambda: idle_server.request("GET", "/api/v1/token", token).status == 429)
    with waiting_for(idle_server, token, result) as (notes, _):
        pass
    assert notes == []
