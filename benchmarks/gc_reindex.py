"""`clfarm gc` and `clfarm reindex` with 10,000 builds and 10,000 queued jobs, against 1,000.

    python -m benchmarks.gc_reindex [--runs N]

Each farm has its own Redis and Garage, and four devices. Its programs are really submitted, but
its binaries are random bytes. A run adds 4% more builds that no submission needs. Then `gc` finds
those and deletes the last run's, as a daily `gc` does. Then Redis is wiped, and `reindex` fills it.
The farms take turns, and an empty one shows how long the commands take to start.
"""

import argparse
import contextlib
import os
import signal
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import urllib3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from benchmarks import bench
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.bucket import Bucket
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.parallel_requests import PARALLEL, in_parallel
from clfarm_workers.local.servers import Servers
from tests.support.jobs import announce, card, keys, serve, submit
from tests.support.kernels import writes
from tests.support.user import User

SIZES = (0, 1_000, 10_000)
DEVICES = [card(name=f"Card {number}") for number in range(4)]
PROGRAMS_PER_SUBMISSION = 5
UNNEEDED_SHARE = 0.04


class Seconds(NamedTuple):
    gc: float
    reindex: float


class QuickBucket(Bucket):
    """For the set-up alone. boto3 takes twice as long over a PUT as Garage does."""

    def __init__(self, address: Address) -> None:
        super().__init__(address.s3_url, aws := address.aws)
        account = Credentials(aws["AWS_ACCESS_KEY_ID"], aws["AWS_SECRET_ACCESS_KEY"])
        self._signer = S3SigV4Auth(account, "s3", aws["AWS_DEFAULT_REGION"])
        self._site = f"{aws['AWS_ENDPOINT_URL']}/{address.s3_url.removeprefix('s3://')}"
        # Under this many writes, Garage 2.2 may answer that its database is locked.
        retries = urllib3.Retry(5, status_forcelist=[503], backoff_factor=0.2)
        self._pool = urllib3.PoolManager(maxsize=PARALLEL, retries=retries)

    def put(self, key: str, data: bytes, **headers: Any) -> None:
        self._signer.add_auth(request := AWSRequest("PUT", url := f"{self._site}/{key}", data=data))
        answer = self._pool.request("PUT", url, body=data, headers=dict(request.headers.items()))
        if answer.status != 200:
            raise RuntimeError(f"Garage refused {key}: {answer.data!r}")


def make_submissions(address: Address, count: int, *, queued: bool, needed: bool) -> None:
    farm = Farm(address)
    farm.store.bucket = QuickBucket(address)
    for _ in range(count):
        sources = {f"k{number}": writes(number) for number in range(PROGRAMS_PER_SUBMISSION)}
        # Nightly jobs wait behind all others, so `serve` never takes one.
        result = submit(farm, sources, DEVICES, nightly=queued)
        if not queued:
            in_parallel(partial(serve, farm), [row.device for row in result.rows])
        if not needed:
            farm.store.bucket.delete(f"submissions/{result.submission.id}.json")


class FilledFarm:
    def __init__(self, folder: Path, address: Address, size: int) -> None:
        self._farm, self._size = Farm(address), size
        self._user = User(folder, address.variables())
        for device in DEVICES:
            announce(self._farm, device)
        self._add(size)
        self._add(size, queued=True)
        self._keys = keys(self._farm)
        self._unneeded: set[str] = set()
        # A first pass deletes nothing.
        self._time_gc()

    def run(self) -> Seconds:
        return Seconds(self._time_gc(), self._time_reindex())

    def _add(self, builds: int, *, queued: bool = False, needed: bool = True) -> None:
        count, cores = builds // (PROGRAMS_PER_SUBMISSION * len(DEVICES)), os.cpu_count() or 1
        shares = filter(None, (len(range(core, count, cores)) for core in range(cores)))
        make = partial(make_submissions, self._farm.address, queued=queued, needed=needed)
        with ProcessPoolExecutor(cores) as pool:
            list(pool.map(make, shares))

    def _time_gc(self) -> float:
        added = round(self._size * UNNEEDED_SHARE)
        self._add(added, needed=False)
        new = self._stored() - self._keys - self._unneeded
        seconds = bench.timed(self._user, *bench.CLFARM, "gc", "--grace", "0")
        if wrong := self._stored() ^ (self._keys | new):
            raise RuntimeError(f"gc wrongly kept or deleted {len(wrong)}, such as {min(wrong)}")
        marks = {name for name in self._keys | new if name.startswith("builds/")}
        indexed = {f"builds/{build.id}.json" for build in self._farm.index.everything()}
        if indexed != marks or len(marks) != self._size + added:
            raise RuntimeError(f"after gc, {len(indexed)} of {len(marks)} builds are indexed")
        self._unneeded = new
        return seconds

    def _time_reindex(self) -> float:
        before = self._in_redis()
        self._farm.redis.flushall()
        seconds = bench.timed(self._user, *bench.CLFARM, "reindex")
        if self._in_redis() != before or self._farm.jobs.pending() != self._size:
            raise RuntimeError("reindex did not restore every build and job as it was")
        return seconds

    def _stored(self) -> set[str]:
        return {name for name in keys(self._farm) if not name.startswith("gc/")}

    def _in_redis(self) -> set[object]:
        builds = (build.encode() for build in self._farm.index.everything())
        return {*builds, *self._farm.jobs.unended()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as running:
        farms = []
        for size in SIZES:
            servers = running.enter_context(Servers(Path(name, str(size))))
            farms.append(FilledFarm(Path(name, f"user-{size}"), servers.address, size))
        turns = [[farm.run() for farm in farms] for _ in range(runs)]
    for number, command in enumerate(Seconds._fields):
        empty, small, large = ([one[number] for one in farm] for farm in zip(*turns, strict=True))
        bench.print_ratio(f"{command}, {SIZES[2]:,} over {SIZES[1]:,}", large, small, "at most 12")
        start = statistics.median(empty)
        ratios = [(one - start) / (other - start) for one, other in zip(large, small, strict=True)]
        print(f"  without the {start:.2g} s that it takes on an empty farm: {bench.spread(ratios)}")


if __name__ == "__main__":
    main()
