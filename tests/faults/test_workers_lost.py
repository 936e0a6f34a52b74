"""Workers that are killed, frozen or stopped in mid-build."""

import os
import signal
import time

from clfarm_farm.backend import waiting
from tests.support.farm import eventually
from tests.support.faults import alive, compilers, hanging, parent, pause_compiler, slow
from tests.support.jobs import keys, submit
from tests.support.kernels import writes


def start(farm, source, **terms):
    return submit(farm, {"k": source}, farm.fleet.select(), **terms)


def finish(farm, result):
    return waiting.wait(farm, result).rows[0].build


def holder(farm, workers):
    (running,) = eventually(farm.jobs.running)
    return next(worker for worker in workers if running.worker.endswith(f":{worker.pid}"))


def test_a_killed_workers_job_restarts_elsewhere_within_30_s_at_the_default_lease(own_farm, hire):
    farm, first = own_farm.client, hire(env={})
    result = start(farm, slow())
    compiler = pause_compiler(first).pid
    second = hire(env={})
    os.killpg(first.pid, signal.SIGKILL)
    eventually(lambda: [job.attempt for job in farm.jobs.running()] != [1], seconds=30)
    build = finish(farm, result)
    assert (build.status, build.attempt) == ("ok", 2)
    assert build.worker.endswith(f":{second.pid}")
    assert not alive(compiler)


def test_a_frozen_worker_that_wakes_with_a_finished_compile_cannot_commit(own_farm, hire):
    farm, frozen = own_farm.client, hire()
    result = start(farm, slow())
    resume = pause_compiler(frozen)
    # With S3 held up it gets as far as the upload, and has only to commit when it wakes.
    os.kill(own_farm.servers.garage.pid, signal.SIGSTOP)
    resume()
    eventually(lambda: farm.redis.exists("clfarm:holds"))
    os.killpg(frozen.pid, signal.SIGSTOP)
    os.kill(own_farm.servers.garage.pid, signal.SIGCONT)
    other = hire()
    build = finish(farm, result)
    assert build.worker.endswith(f":{other.pid}")

    os.killpg(frozen.pid, signal.SIGCONT)
    eventually(lambda: "k: fenced" in frozen.log.read_text())
    assert len(keys(farm, "attempts/")) == 2
    assert list(farm.index.everything()) == [eventually(lambda: farm.store.build(build.id))]
    assert list(farm.index.everything()) == [build]
    assert farm.redis.hget("clfarm:counts", "ok") == "1"


def test_a_build_many_leases_long_runs_once_and_a_clean_stop_costs_no_attempt(own_farm, hire):
    farm = own_farm.client
    workers = [hire(env={"CLFARM_LEASE_SECONDS": "2"}) for _ in range(2)]
    assert [len(member.workers) for member in farm.fleet.members()] == [2]
    result = start(farm, slow())
    resume = pause_compiler(holder(farm, workers))
    time.sleep(5 * 2)
    resume()
    build = finish(farm, result)
    assert (build.status, build.attempt, len(keys(farm, "attempts/"))) == ("ok", 1, 1)

    result = start(farm, slow())
    leaving = holder(farm, workers)
    pause_compiler(leaving)
    own_farm.stop_worker(leaving)
    build = finish(farm, result)
    assert (build.status, build.attempt, leaving.returncode) == ("ok", 1, 0)
    assert not build.worker.endswith(f":{leaving.pid}")


def test_a_job_that_kills_its_worker_stops_after_three_attempts(own_farm, hire):
    farm, worker = own_farm.client, hire()
    result = start(farm, hanging())
    # Each time another process dies: the one that serves the device, the supervisor, then all.
    for victim in ("device", "supervisor", "all"):
        (compiler,) = eventually(lambda: compilers(worker))  # noqa: B023
        if victim == "device":
            os.kill(parent(parent(parent(compiler))), signal.SIGKILL)
        else:
            (os.kill if victim == "supervisor" else os.killpg)(worker.pid, signal.SIGKILL)
            worker = hire()
        eventually(lambda: not alive(compiler))  # noqa: B023
    build = finish(farm, result)
    assert (build.status, build.attempt) == ("lost", 3)
    assert "given up after 3 attempts" in build.message
    assert finish(farm, start(farm, writes(1))).status == "ok"
