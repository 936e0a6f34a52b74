"""Redis and S3 going away, and losing things."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from clfarm_farm.backend import outbox, waiting
from clfarm_farm.backend.garbage_collection import collect
from clfarm_farm.backend.status import read_status
from tests.support.farm import eventually
from tests.support.faults import alive, builds_of, pause_compiler, slow
from tests.support.jobs import keys, submit
from tests.support.kernels import writes


def ended(farm):
    return {name: number for name, number in read_status(farm).outcomes.items() if number}


def test_builds_end_once_through_a_restart_of_redis_and_30_s_without_s3(own_farm, owner, hire):
    farm, servers = own_farm.client, own_farm.servers
    workers = [hire(), hire()]
    owner.write({f"{name}.cl": slow() for name in "ab"})
    waiter = owner.start("submit", "a.cl", "b.cl", "--json")
    with ThreadPoolExecutor() as pool:
        paused = list(pool.map(pause_compiler, workers))
    eventually(lambda: keys(farm, "submissions/"))

    servers.garage.stop()
    back = time.monotonic() + 30
    # One compile ends while Redis is away, for longer than a lease; the other outlasts that.
    os.kill(servers.redis.pid, signal.SIGKILL)
    paused[0]()
    time.sleep(5)
    servers.redis.start()
    time.sleep(5)
    assert alive(paused[1].pid)
    paused[1]()
    time.sleep(back - time.monotonic())
    assert waiter.poll() is None
    servers.garage.start()

    builds = builds_of(waiter)
    assert [build["status"] for build in builds] == ["ok", "ok"]
    assert [build.attempt for build in farm.index.everything()] == [1, 1]
    assert (ended(farm), len(keys(farm, "attempts/"))) == ({"ok": 2}, 2)
    owner.write({"c.cl": writes(1)})
    owner.clfarm("submit", "c.cl")
    logs = "".join(worker.log.read_text() for worker in workers)
    assert "trying again" in logs
    assert servers.garage.aws["AWS_SECRET_ACCESS_KEY"] not in logs
    assert farm.redis.connection_pool.connection_kwargs["password"] not in logs


def test_a_worker_that_cannot_fetch_spends_one_attempt_and_then_waits_for_s3(own_farm, hire):
    farm, worker = own_farm.client, hire(env={"CLFARM_LEASE_SECONDS": "1"})
    os.killpg(worker.pid, signal.SIGSTOP)
    result = submit(farm, {"k": writes(1)}, farm.fleet.select())
    own_farm.servers.garage.stop()
    os.killpg(worker.pid, signal.SIGCONT)
    eventually(lambda: "taking no job" in worker.log.read_text())
    time.sleep(2)
    assert (farm.jobs.pending(), farm.jobs.running()) == (1, [])
    own_farm.servers.garage.start()
    assert waiting.wait(farm, result).rows[0].build.status == "ok"


def test_after_a_wipe_the_waiter_gets_its_build_and_reindex_brings_back_the_rest(
    own_farm, owner, hire
):
    farm, worker = own_farm.client, hire()
    owner.write({"a.cl": writes(1), "bad.cl": writes("nothing"), "late.cl": slow()})
    before = owner.json("submit", "a.cl", "bad.cl", status=1)["builds"]
    eventually(lambda: not farm.redis.exists(outbox.UNMARKED))
    waiter = owner.start("submit", "late.cl", "--json")
    pause_compiler(worker)
    eventually(lambda: len(keys(farm, "submissions/")) == 2)
    farm.redis.flushall()
    before += builds_of(waiter)

    own_farm.stop_worker(worker)
    farm.redis.flushall()
    assert owner.json("reindex")["builds"] == 3
    after = owner.json("submit", "a.cl", "bad.cl", "late.cl", status=1)["builds"]
    assert after == [build | {"cached": True} for build in before]


def test_a_deleted_or_damaged_object_becomes_a_miss_that_a_submission_repairs(
    own_farm, owner, hire
):
    hire()
    bucket = own_farm.client.store.bucket
    owner.use("mesa").write({"a.cl": writes(1), "b.cl": writes(2)})
    deleted, damaged = (build["binary"] for build in owner.submit("a.cl", "b.cl"))
    bucket.delete(f"blobs/{deleted['sha256']}")
    bucket.put(f"blobs/{damaged['sha256']}", b"?" * damaged["size"])
    refused = owner.clfarm("install", "a.cl", "b.cl", "--require", status=1)
    assert refused.stdout.count("submit the program again") == 2
    assert not list(owner.home.glob("binaries/*/*.bin"))
    assert [build["cached"] for build in owner.submit("a.cl", "b.cl")] == [False, False]
    assert "installed 2 binaries" in owner.clfarm("install", "a.cl", "b.cl").stdout

    for listed in list(bucket.list("sources/")):
        bucket.put(listed.key, b"?" * listed.size)
    (build,) = owner.submit("a.cl", "--rebuild", status=1)
    assert build["status"] == "lost"
    assert owner.submit("a.cl", "--rebuild")[0]["status"] == "ok"


def test_gc_with_no_grace_during_builds_removes_nothing_needed(own_farm, hire):
    farm = own_farm.client
    hire(), hire()
    devices, old = farm.fleet.select(), {f"old{n}": writes(n) for n in range(3)}
    garbage = waiting.wait(farm, submit(farm, old | {"junk": writes(9)}, devices))
    eventually(lambda: not farm.redis.exists(outbox.UNMARKED))
    farm.store.bucket.delete(f"submissions/{garbage.submission.id}.json")
    collect(farm, keep=3600, grace=0)

    # The new programs have the old ones' machine code, so they share blobs that are condemned.
    sources = old | {f"new{n}": writes(n) for n in range(3)}
    deleted = []
    with ThreadPoolExecutor() as pool:
        building = pool.submit(lambda: waiting.wait(farm, submit(farm, sources, devices)))
        while not building.done():
            deleted += collect(farm, keep=3600, grace=0).deleted
    assert garbage.rows[-1].build.id in {stored.name for stored in deleted}
    for row in building.result().rows:
        assert (row.build.status, row.build.attempt) == ("ok", 1)
        assert farm.binary(row.build)
        assert farm.store.snapshot(row.build.program_id)
        assert farm.index.find(row.build.fingerprint, [row.build.program_id]) == [row.build]
