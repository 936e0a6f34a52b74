"""The builds that applications have fetched lately, which gc keeps.

The server notes each fetch in Redis. Each pass copies those notes to the bucket, so a wiped Redis
forgets only the fetches since the last pass.
"""

from functools import partial

import msgspec

from clfarm.records import Id, Record
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.backend.gc_roots import read_roots
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.stored_objects import read_build
from clfarm_farm.builds.build import Build

_TIMES = key("fetched")
_RECORD = "gc/fetched.json"


class _Fetch(msgspec.Struct, frozen=True, array_like=True):
    time: float
    build: Id
    """The indexed one when the pass ran. It stands in while a wiped index has none."""


class _Fetches(Record, frozen=True):
    places: dict[str, _Fetch]
    """By FINGERPRINT:PROGRAM, as in Redis."""


def fetched_builds(farm: Farm, since: float, *, dry_run: bool) -> list[Build]:
    """Those fetched since then. Unless it is a dry run, it stores their times and drops older."""
    records = read_roots(farm.store, _Fetches, [_RECORD])
    stored = records[0].places if records else {}
    times = {place: fetch.time for place, fetch in stored.items() if fetch.time >= since}
    for place, time in farm.redis.zscan_iter(_TIMES, count=1000):
        if time >= times.get(place, since):
            times[place] = time

    indexed = farm.index.find_places(place.partition(":")[::2] for place in times)
    builds = {":".join(place): build for place, build in indexed.items()}
    unindexed = [place for place in times if place in stored and place not in builds]
    marks = in_parallel(partial(read_build, farm.store), (stored[p].build for p in unindexed))
    builds |= {place: build for place, build in zip(unindexed, marks, strict=True) if build}

    if not dry_run:
        places = {place: _Fetch(times[place], build.id) for place, build in builds.items()}
        if places != stored:
            farm.store.bucket.put(_RECORD, _Fetches(places).encode())
        farm.redis.call("ZREMRANGEBYSCORE", _TIMES, "-inf", f"({since}")
    return list(builds.values())
