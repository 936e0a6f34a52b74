import pytest

from clfarm.errors import DamagedError
from clfarm_farm.backend.database import key
from clfarm_farm.backend.garbage_collection import collect
from tests.support.jobs import indexed, keys, serve, submit
from tests.support.kernels import writes

HOUR = 3600


def built(farm, source=None, **terms):
    """A build that no submission keeps."""
    submission = submit(farm, {"k": source or writes(1)}, **terms).submission
    farm.store.bucket.delete(f"submissions/{submission.id}.json")
    return serve(farm)


def fetch(farm, build, ago=0):
    farm.redis.zadd(key("fetched"), {f"{build.fingerprint}:{build.program_id}": farm.now() - ago})


def gc(farm, keep=HOUR, **options):
    for _ in range(2):
        collect(farm, keep=keep, grace=0, **options)


def is_stored(farm, build):
    found = farm.store.build(build.id)
    return bool(found and farm.binary(found) and farm.store.snapshot(found.program_id))


def test_only_a_recent_fetch_keeps_a_build(empty_farm):
    builds = recent, old, _ = [built(empty_farm) for _ in range(3)]
    fetch(empty_farm, recent, ago=HOUR / 2)
    fetch(empty_farm, old, ago=2 * HOUR)
    empty_farm.store.bucket.put("tokens/ci.json", b"not for gc")
    gc(empty_farm)
    assert [is_stored(empty_farm, build) for build in builds] == [True, False, False]
    assert indexed(empty_farm, recent) == recent
    assert empty_farm.redis.zcard(key("fetched")) == 1
    assert keys(empty_farm, "tokens/") == {"tokens/ci.json"}


def test_a_fetch_keeps_whichever_build_is_indexed_now(empty_farm):
    source = writes(1)
    first = built(empty_farm, source)
    fetch(empty_farm, first)
    gc(empty_farm)
    second = built(empty_farm, source, rebuild=True)
    gc(empty_farm)
    assert (is_stored(empty_farm, first), is_stored(empty_farm, second)) == (False, True)


def test_the_latest_fetch_outlasts_a_wiped_redis_but_not_keep(empty_farm):
    build = built(empty_farm)
    for ago in (HOUR / 2, HOUR / 10):
        fetch(empty_farm, build, ago)
        gc(empty_farm)
    empty_farm.redis.flushall()
    gc(empty_farm, keep=HOUR / 4)
    assert is_stored(empty_farm, build)
    gc(empty_farm, keep=HOUR / 20)
    assert not is_stored(empty_farm, build)
    assert build.id.encode() not in empty_farm.store.bucket.get("gc/fetched.json")


def test_a_dry_run_counts_fetches_and_neither_stores_nor_drops_any(empty_farm):
    recent, old = built(empty_farm), built(empty_farm)
    fetch(empty_farm, recent)
    fetch(empty_farm, old, ago=2 * HOUR)
    found = collect(empty_farm, keep=HOUR, grace=0, dry_run=True)
    assert [stored.name for stored in found.waiting if stored.kind == "builds"] == [old.id]
    assert (keys(empty_farm, "gc/"), empty_farm.redis.zcard(key("fetched"))) == (set(), 2)


def test_a_damaged_record_of_fetches_stops_the_pass(empty_farm):
    empty_farm.store.bucket.put("gc/fetched.json", b"{")
    with pytest.raises(DamagedError, match=r"gc/fetched\.json .* restore or delete it"):
        gc(empty_farm)
