from clfarm_farm.backend import results
from clfarm_farm.backend.database import key
from clfarm_farm.backend.reindexing import reindex
from tests.support.jobs import CARD, announce, indexed, serve, submit, upload
from tests.support.kernels import writes


def test_the_index_devices_schedules_and_compile_times_come_back(any_farm):
    announce(any_farm)
    any_farm.store.bucket.put("schedules/main.json", schedule := b'{"format":1,"name":"main"}')
    rebuilt = {"rebuilt": writes(1)}
    for status in ("failed", "ok", "ok", "failed", "timeout"):
        submit(any_farm, rebuilt, rebuild=True)
        serve(any_farm, status=status, seconds=7)
    for status in ("failed", "crashed"):
        submit(any_farm, {status: writes(2)})
        serve(any_farm, status=status)
    before = sorted(build.encode() for build in any_farm.index.everything())
    any_farm.redis.flushall()

    done = reindex(any_farm)
    assert (done.builds, done.restored, done.jobs, done.skipped) == (2, 2, 0, [])
    assert sorted(build.encode() for build in any_farm.index.everything()) == before
    assert any_farm.fleet.select() == [CARD]
    assert any_farm.redis.hget(key("schedules"), "main") == schedule.decode()
    assert any_farm.index.known_seconds(CARD.queue, ["rebuilt"]) == [7]
    assert reindex(any_farm).restored == 0


def test_a_build_that_was_never_marked_comes_back_from_its_attempt(empty_farm):
    submit(empty_farm, {"k": writes(1)})
    build = serve(empty_farm, mark=False)
    empty_farm.redis.flushall()
    assert reindex(empty_farm).jobs == 0
    assert indexed(empty_farm, build) == empty_farm.store.build(build.id) == build


def test_the_mark_wins_over_a_later_attempt_that_was_fenced(empty_farm):
    submit(empty_farm, {"k": writes(1)})
    old = empty_farm.jobs.claim(CARD.queue, "frozen:1")
    empty_farm.jobs.release(old, "it stopped answering")
    build = serve(empty_farm)
    upload(empty_farm, old)
    empty_farm.redis.flushall()
    reindex(empty_farm)
    assert indexed(empty_farm, build) == build


def test_a_running_job_is_left_to_its_worker(empty_farm):
    submit(empty_farm, {"k": writes(1)})
    build = upload(empty_farm, empty_farm.jobs.claim(CARD.queue, "here:1"))
    done = reindex(empty_farm)
    assert (done.builds, done.jobs, empty_farm.store.build(build.id)) == (0, 0, None)


def test_a_build_whose_binary_is_gone_is_skipped_and_a_damaged_mark_is_mended(empty_farm):
    submit(empty_farm, {"a": writes(1), "b": writes(2)})
    bare, scratched = serve(empty_farm), serve(empty_farm)
    empty_farm.store.bucket.delete(f"blobs/{bare.binary.sha256}")
    empty_farm.store.mark(scratched.id, b"{")
    empty_farm.redis.flushall()
    assert reindex(empty_farm).skipped == [f"builds/{bare.id}.json"]
    assert list(empty_farm.index.everything()) == [empty_farm.store.build(scratched.id)]


def test_jobs_that_nobody_waits_on_are_queued_again_for_all_their_submissions(empty_farm):
    source = {"k": writes(1)}
    one, other = submit(empty_farm, source), submit(empty_farm, source)
    build_id = one.rows[0].build.id
    empty_farm.redis.flushall()
    assert reindex(empty_farm).jobs == 1
    assert empty_farm.jobs.cancel(one.submission.id, [build_id]) == {build_id: "wanted"}
    serve(empty_farm)
    assert results.find_result(empty_farm, other.submission.id).rows[0].build.status == "ok"
