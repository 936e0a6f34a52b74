"""What a job costs with 100,000 queued and 100 workers, against 10,000 and 10.

    python -m benchmarks.scale [--runs N] [--sample N]

Each farm is a real Redis with an index as large as its queue. The workers are simulated, in one
thread: each has its own connection and lease, and for every job makes all the calls to Redis that
a real one makes, with one round of its upkeep. Nothing is compiled, and S3 and Celery take no part.
A sample refills the queue as it goes, and the two farms are sampled in turns.
"""

import argparse
import contextlib
import itertools
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks.bench import spread
from clfarm.records import Blob, decode, new_id
from clfarm_farm.backend import outbox
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import batches, key
from clfarm_farm.backend.fleet import Worker
from clfarm_farm.backend.gc_pins import GcPins
from clfarm_farm.backend.jobs import Job, Lease
from clfarm_farm.builds.build import Build, Timing
from clfarm_farm.builds.kernel import Kernel
from clfarm_workers.local.redis_server import RedisServer
from tests.support.jobs import CARD

SMALL, LARGE = (10_000, 10), (100_000, 100)
QUEUE = CARD.queue
# The other farm's turn must not cost these workers their jobs.
LEASE = 600.0


class Sample(NamedTuple):
    wall: float
    own_cpu: float
    redis_cpu: float


def new_jobs(count: int) -> list[Job]:
    programs = [os.urandom(32).hex() for _ in range(count)]
    return [Job(new_id("b"), p, QUEUE, QUEUE, f"blur[{p[:8]}]", ("blur.cl",)) for p in programs]


def build_of(job: Job) -> Build:
    """A record with one kernel, a log and no diagnostics."""
    timing = Timing(1.234567, 1.234567, 123_456_789)
    return Build(
        *(job.id, job.program_id, job.fingerprint, "ok", job.name, job.paths),
        ended=time.time(),
        binary=Blob(os.urandom(32).hex(), 441_092),
        log=Blob(os.urandom(32).hex(), 310),
        timings=dict.fromkeys(("startup", "compile", "finish", "load"), timing),
        kernels=(Kernel("blur", 28, None, 0, 0, 0, 0, 1024),),
    )


class SimulatedWorker:
    def __init__(self, address: Address, number: int) -> None:
        self._farm = Farm(address)
        self._worker = Worker(f"machine-{number}", 1, QUEUE, 1, True)
        self._lease = self._claim()

    def step(self) -> None:
        """End the job in hand, and take the next."""
        farm, lease = self._farm, self._lease
        job = decode(Job, lease.record)
        (indexed,) = farm.index.find(job.fingerprint, [job.program_id])
        farm.jobs.renew(lease, LEASE)
        build = replace(build_of(job), attempt=lease.attempt, worker=self._worker.name)
        with GcPins(farm.redis) as pins:
            pins.add([build.program_id, *(blob.sha256 for blob in build.blobs)])
            if farm.jobs.commit(lease, build, indexed) != "committed":
                raise RuntimeError(f"{job.id} was not committed")
        farm.redis.call("HDEL", outbox.UNMARKED, build.id)
        farm.fleet.announce([(CARD, self._worker)])
        farm.jobs.reap(LEASE)
        farm.jobs.queued(QUEUE)
        outbox.is_ours_to_flush(farm, 1)
        self._lease = self._claim()

    def _claim(self) -> Lease:
        self._farm.jobs.backlog(QUEUE)
        if lease := self._farm.jobs.claim(QUEUE, self._worker.name, LEASE):
            return lease
        raise RuntimeError("the queue is empty")


class Simulation:
    def __init__(self, server: RedisServer, jobs: int, workers: int) -> None:
        address = Address(server.url, "s3://unused")
        self.title = f"{jobs:,} jobs, {workers} workers"
        self._farm = farm = Farm(address)
        farm.jobs.enqueue(new_id("s"), new_jobs(jobs + workers))
        for batch in batches(new_jobs(jobs)):
            records = {job.program_id: build_of(job).encode().decode() for job in batch}
            farm.redis.hset(key("index", QUEUE), mapping=records)
            farm.redis.hset(key("seconds", QUEUE), mapping={job.name: 2.469134 for job in batch})
        self._workers = itertools.cycle([SimulatedWorker(address, n) for n in range(workers)])
        while farm.redis.call("INFO", "persistence")["aof_rewrite_in_progress"]:
            time.sleep(0.1)

    def sample(self, count: int) -> Sample:
        """Seconds per job, from its submission to its commit."""
        before = self._clocks()
        self._farm.jobs.enqueue(new_id("s"), new_jobs(count))
        for worker in itertools.islice(self._workers, count):
            worker.step()
        return Sample(
            *((now - then) / count for now, then in zip(self._clocks(), before, strict=True))
        )

    def bytes_per_build(self) -> float:
        names = (key("index", QUEUE), key("seconds", QUEUE))
        used = sum(self._farm.redis.call("MEMORY", "USAGE", name, "SAMPLES", 0) for name in names)
        return float(used / self._farm.index.count(QUEUE))

    def _clocks(self) -> Sample:
        info = self._farm.redis.call("INFO", "cpu")
        redis_cpu = info["used_cpu_sys"] + info["used_cpu_user"]
        return Sample(time.perf_counter(), time.process_time(), redis_cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--sample", type=int, default=300, help="jobs in each run")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as servers:
        farms = []
        for jobs, workers in (SMALL, LARGE):
            server = RedisServer(Path(folder, str(jobs)))
            servers.callback(server.stop)
            server.start()
            farms.append(Simulation(server, jobs, workers))
        pairs = [[farm.sample(arguments.sample) for farm in farms] for _ in range(arguments.runs)]
        for farm, samples in zip(farms, zip(*pairs, strict=True), strict=True):
            print(f"{farm.title}:")
            print(f"  jobs a second, from one thread: {spread([1 / s.wall for s in samples])}")
            print(f"  Redis CPU per job, ms: {spread([1000 * s.redis_cpu for s in samples])}")
            print(f"  Redis bytes per indexed build: {farm.bytes_per_build():.0f}")
    print("Cost per job, large over small; the target is at most 1.5:")
    for number, title in enumerate(("wall time", "the workers' CPU", "Redis's CPU")):
        print(f"  {title}: {spread([large[number] / small[number] for small, large in pairs])}")


if __name__ == "__main__":
    main()
