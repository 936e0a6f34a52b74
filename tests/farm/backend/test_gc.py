import json
import threading
import time

import pytest
from msgspec.structs import replace

from clfarm.errors import DamagedError, FarmError, NewerFormatError
from clfarm.programs.scan import scan
from clfarm.records import Blob
from clfarm_farm.backend.garbage_collection import collect
from clfarm_farm.backend.gc_pins import GcLock, GcPins
from clfarm_farm.backend.gc_roots import Roots
from tests.support.jobs import CARD, announce, indexed, keys, serve, submit, upload
from tests.support.kernels import writes
from tests.support.user import User

# No submission is recent, though S3 may round its time up.
NONE = -5


def gc(farm, keep=NONE, grace=0, **options):
    return collect(farm, keep=keep, grace=grace, **options)


def built(farm, source=None, **outcome):
    submission = submit(farm, {"k": source or writes(1)}).submission
    return submission, serve(farm, **outcome)


def is_whole(farm, build):
    farm.store.snapshot(build.program_id)
    return bool(farm.binary(build)) and indexed(farm, build) == farm.store.build(build.id) == build


def put(farm, name, **fields):
    farm.store.bucket.put(name, json.dumps({"format": 1} | fields).encode())


def test_it_deletes_only_what_two_passes_a_grace_apart_found_unneeded(any_farm):
    _, build = built(any_farm)
    everything = keys(any_farm)
    assert {stored.key for stored in gc(any_farm).waiting} == everything
    assert gc(any_farm, grace=3600).deleted == []
    assert is_whole(any_farm, build)
    assert {stored.key for stored in gc(any_farm).deleted} == everything
    assert keys(any_farm) == {"gc/unneeded.json"}
    assert indexed(any_farm, build) is None


def test_a_dry_run_changes_nothing_and_is_not_a_pass(empty_farm):
    _, build = built(empty_farm)
    before = keys(empty_farm)
    assert gc(empty_farm, dry_run=True).deleted == []
    assert keys(empty_farm) == before
    assert gc(empty_farm).deleted == []
    foretold = gc(empty_farm, dry_run=True).deleted
    assert is_whole(empty_farm, build)
    assert gc(empty_farm).deleted == foretold != []


def test_being_needed_in_between_starts_the_grace_again(empty_farm):
    built(empty_farm)
    gc(empty_farm)
    assert gc(empty_farm, keep=3600).waiting == []
    assert gc(empty_farm).deleted == []


def test_its_roots_come_from_s3_even_after_redis_is_wiped(any_farm):
    shared = b"the same machine code"
    _, released = built(any_farm, code=shared)
    night, nightly = built(any_farm)
    _, unwanted = built(any_farm, code=shared)
    unbuilt = scan(writes(2))
    any_farm.store.put_programs([unbuilt])
    put(any_farm, "releases/r.json", programs=[unbuilt.id], builds=[released.id])
    put(any_farm, "nightly/n/1.json", submissions=[night.id])
    others = {"nightly/n/1.html", "schedules/n.json", "blobs/notes.txt", "site/blobs/" + "0" * 64}
    for name in others:
        any_farm.store.bucket.put(name, b"not for gc")
    any_farm.redis.flushall()
    gc(any_farm), gc(any_farm)
    for build in (released, nightly):
        assert any_farm.binary(any_farm.store.build(build.id))
        assert any_farm.store.snapshot(build.program_id)
    assert any_farm.store.snapshot(unbuilt.id)
    assert keys(any_farm, "submissions/") == {f"submissions/{night.id}.json"}
    assert any_farm.store.build(unwanted.id) is None
    assert others < keys(any_farm)


def test_a_recent_hit_keeps_an_old_build(empty_farm):
    source = writes(1)
    old, build = built(empty_farm, source)
    empty_farm.store.bucket.delete(f"submissions/{old.id}.json")
    assert gc(empty_farm, keep=3600).waiting
    assert submit(empty_farm, {"k": source}).rows[0].entry.cached
    assert gc(empty_farm, keep=3600).deleted == []
    assert is_whole(empty_farm, build)


def test_a_mark_that_differs_from_the_indexed_record_keeps_its_own_binary(empty_farm):
    """A job can end twice under one id if Redis comes back from a backup."""
    _, build = built(empty_farm)
    empty_farm.store.put_blob(code := b"x" * build.binary.size)
    marked = replace(build, binary=Blob.of(code))
    empty_farm.store.mark(build.id, marked.encode())
    assert gc(empty_farm, keep=3600).waiting == []


def test_queued_and_running_jobs_keep_their_programs_and_attempts(empty_farm):
    result = submit(empty_farm, {"a": writes(1), "b": writes(2)})
    upload(empty_farm, empty_farm.jobs.claim(CARD.queue, "here:1"), status="failed")
    gc(empty_farm)
    assert [stored.kind for stored in gc(empty_farm).deleted] == ["submissions"]
    assert all(empty_farm.store.snapshot(row.entry.program_id) for row in result.rows)


def test_what_is_submitted_after_a_pass_took_its_roots_is_spared(empty_farm, monkeypatch):
    source, take_roots = writes(1), Roots.of
    _, build = built(empty_farm, source)
    gc(empty_farm)
    late = []

    def take_roots_then_submit(farm, *more):
        needs = take_roots(farm, *more)
        # The first is a hit; the second is a new program whose source is there already.
        late.extend(submit(farm, {"k": source}).rows)
        late.extend(submit(farm, {"k": other}).rows)
        return needs

    other = writes(2)
    empty_farm.store.bucket.put(f"sources/{scan(other).program.files[0].sha256}", other.encode())
    gc(empty_farm, grace=3600)
    monkeypatch.setattr(Roots, "of", take_roots_then_submit)
    assert [stored.kind for stored in gc(empty_farm).deleted] == ["submissions"]
    assert late[0].entry.cached
    assert is_whole(empty_farm, build)
    assert empty_farm.store.snapshot(late[1].entry.program_id)


def test_a_writer_waits_for_a_deletion_that_is_under_way(empty_farm):
    with GcLock(empty_farm.redis) as lock, GcPins(empty_farm.redis) as pins:
        assert lock.lock_unpinned(["a"]) == {"a"}
        writer = threading.Thread(target=pins.add, args=(["a"],))
        writer.start()
        time.sleep(0.3)
        assert writer.is_alive()
        lock.lock_unpinned([])
        writer.join()
        assert lock.lock_unpinned(["a", "b"]) == {"b"}


def test_one_gc_runs_at_a_time_and_stops_if_redis_forgets_it(empty_farm):
    with GcLock(empty_farm.redis) as lock:
        with pytest.raises(FarmError, match="another gc"):
            gc(empty_farm)
        empty_farm.redis.flushall()
        with pytest.raises(FarmError, match="lost its lock"):
            lock.lock_unpinned(["a"])


@pytest.mark.parametrize(("format", "error"), [(1, DamagedError), (99, NewerFormatError)])
def test_a_root_that_cannot_be_read_stops_it(empty_farm, format, error):
    _, build = built(empty_farm)
    gc(empty_farm)
    put(empty_farm, "releases/r.json", format=format)
    with pytest.raises(error, match=r"releases/r\.json"):
        gc(empty_farm)
    assert is_whole(empty_farm, build)


def test_redis_forgets_a_retired_device_with_its_last_build(empty_farm):
    empty_farm.fleet.leave([announce(empty_farm)])
    built(empty_farm)
    empty_farm.fleet.retire(CARD)
    gc(empty_farm)
    assert len(empty_farm.fleet.members()) == 1
    gc(empty_farm)
    assert empty_farm.fleet.members() == empty_farm.redis.keys(f"*{CARD.queue}*") == []


def test_the_command_keeps_recent_work_by_default_and_refuses_a_bad_duration(empty_farm, tmp_path):
    user = User(tmp_path, empty_farm.address.variables())
    built(empty_farm)
    assert user.json("gc")["needed"]["objects"] == 6
    assert "nothing was deleted" in user.clfarm("gc", "--dry-run", "--keep", "0").stdout
    assert "'soon' is not a duration" in user.clfarm("gc", "--grace", "soon", status=2).stderr
