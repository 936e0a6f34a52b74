import time

from msgspec.structs import replace

from clfarm.records import decode
from clfarm_farm.backend import outbox, results, waiting
from clfarm_farm.backend.database import key
from clfarm_farm.backend.jobs import Job
from tests.support.farm import eventually
from tests.support.jobs import CARD, announce, card, indexed, serve, submit, upload
from tests.support.kernels import writes


def claim(farm, worker="here:1", seconds=60):
    return farm.jobs.claim(CARD.queue, worker, seconds)


def claimed_names(farm):
    return [decode(Job, lease.record).name for lease in iter(lambda: claim(farm), None)]


def statuses(farm, result):
    return [row.build.status for row in results.find_result(farm, result.submission.id).rows]


def test_interactive_jobs_pass_nightly_ones_and_pull_shared_ones_along(empty_farm):
    shared = writes(1)
    submit(empty_farm, {"night": writes(2, "\n" * 9), "shared": shared}, nightly=True)
    submit(empty_farm, {"first": writes(3)})
    submit(empty_farm, {"shared": shared})
    assert empty_farm.jobs.backlog(CARD.queue) == (2, 1)
    assert claimed_names(empty_farm) == ["first", "shared", "night"]


def test_a_lease_names_the_submission_of_its_job(empty_farm):
    ids = {submit(empty_farm, {name: writes(1)}).submission.id for name in "ab"}
    assert {claim(empty_farm).submission for _ in ids} == ids


def test_the_longest_known_compile_of_a_submission_goes_first(empty_farm):
    for name, seconds in {"short": 1, "long": 90, "middle": 5}.items():
        submit(empty_farm, {name: writes(1)})
        serve(empty_farm, seconds=seconds)
    submit(empty_farm, {name: writes(2) for name in ("new", "short", "long", "middle")})
    assert claimed_names(empty_farm) == ["long", "middle", "short", "new"]


def test_only_the_latest_claim_can_renew_release_or_commit(empty_farm):
    jobs = empty_farm.jobs
    submit(empty_farm, {"k": writes(1)})
    old = claim(empty_farm, seconds=0.1)
    eventually(lambda: jobs.reap(1))
    new = claim(empty_farm)
    build = upload(empty_farm, old)
    jobs.release(old, "a fault")
    assert (jobs.renew(old), jobs.commit(old, build, None)) == (False, "fenced")
    assert (new.attempt, jobs.commit(new, build, None)) == (2, "committed")
    assert jobs.commit(new, build, build) == "fenced"


def test_after_a_gap_in_reaping_every_worker_gets_time_to_renew(empty_farm):
    submit(empty_farm, {"k": writes(1)})
    lease = claim(empty_farm, seconds=0.001)
    time.sleep(0.01)
    assert empty_farm.jobs.reap(60) == 0
    assert empty_farm.jobs.renew(lease)


def test_faults_count_towards_three_attempts_and_a_clean_stop_does_not(empty_farm):
    result = submit(empty_farm, {"k": writes(1)})
    for fault in ("", "", "", "one", "two", "the disk is full"):
        empty_farm.jobs.release(claim(empty_farm), fault)
    (row,) = results.find_result(empty_farm, result.submission.id).rows
    assert row.build.status == "lost"
    assert row.build.message == "given up after 3 attempts: the disk is full"


def test_two_last_attempts_never_share_a_worker(empty_farm):
    submit(empty_farm, {"guilty": writes(1), "innocent": writes(2)})
    for _ in range(2):
        for lease in [claim(empty_farm), claim(empty_farm)]:
            empty_farm.jobs.release(lease, "its worker died")
    submit(empty_farm, {"fresh": writes(3)})
    assert [claim(empty_farm).attempt, claim(empty_farm).attempt] == [3, 1]
    assert claim(empty_farm) is None
    assert claim(empty_farm, "there:1").attempt == 3


def test_a_job_whose_record_is_gone_blocks_neither_claims_nor_reaping(empty_farm):
    ids = [submit(empty_farm, {name: writes(1)}).rows[0].build.id for name in "abc"]
    claim(empty_farm, seconds=0.1)
    empty_farm.redis.delete(key("job", ids[0]), key("job", ids[1]))
    assert claim(empty_farm, seconds=0.1).id == ids[2]
    eventually(lambda: empty_farm.jobs.reap(1))
    assert claim(empty_farm).id == ids[2]


def test_a_rebuild_that_goes_wrong_leaves_the_good_binary(empty_farm):
    source = {"k": writes(1)}
    submit(empty_farm, source)
    good = serve(empty_farm)
    for status in ("failed", "crashed"):
        submit(empty_farm, source, rebuild=True)
        serve(empty_farm, status=status)
    assert indexed(empty_farm, good) == good


def test_a_lost_job_comes_back_under_its_id_though_another_has_asked_since(empty_farm):
    source = {"k": writes(1)}
    first = submit(empty_farm, source)
    empty_farm.redis.flushall()
    second = submit(empty_farm, source)
    waiting.wait(empty_farm, first, patience=0)
    assert {serve(empty_farm).id, serve(empty_farm).id} == {
        first.rows[0].build.id,
        second.rows[0].build.id,
    }
    assert statuses(empty_farm, first) == statuses(empty_farm, second) == ["ok"]
    assert empty_farm.jobs.pending() == 0


def test_restoring_a_job_that_is_there_or_has_ended_adds_nothing(empty_farm):
    submission = submit(empty_farm, {"k": writes(1)}).submission
    jobs = [Job.of(entry, CARD, submission.terms) for entry in submission.entries]
    empty_farm.jobs.restore(submission.id, jobs)
    assert empty_farm.jobs.pending() == 1
    serve(empty_farm)
    empty_farm.jobs.restore(submission.id, jobs)
    assert empty_farm.jobs.pending() == 0


def test_redis_keeps_nothing_of_history(empty_farm):
    redis, source = empty_farm.redis, writes(1)
    sizes = {"hash": redis.hlen, "set": redis.scard, "zset": redis.zcard, "string": lambda _: 1}

    def contents_after(rounds):
        for _ in range(rounds):
            name = f"generated-{time.monotonic_ns()}"
            submit(empty_farm, {name: source}, rebuild=True)
            serve(empty_farm)
            submit(empty_farm, {name: source})
            unwanted = submit(empty_farm, {name: writes(2)}, [card(name)])
            empty_farm.jobs.cancel(unwanted.submission.id, [unwanted.rows[0].build.id])
        outbox.flush(empty_farm)
        return {name: sizes[redis.type(name)](name) for name in redis.scan_iter()}

    assert contents_after(1) == contents_after(5)


def test_damage_found_through_a_copy_drops_the_indexed_build(empty_farm):
    submit(empty_farm, {"k": writes(1)})
    build = serve(empty_farm)
    empty_farm.index.drop_damaged(replace(build, id="b-" + "0" * 18), build.binary)
    assert indexed(empty_farm, build) is None


def test_a_new_driver_retires_the_old_fingerprint_once_no_host_has_it(empty_farm):
    fleet, new = empty_farm.fleet, card("2.0")
    neighbours = [card(name="Other card"), card(**{"env:TEST_FLAG": "1"})]
    fleet.leave([announce(empty_farm, device, "a") for device in (CARD, *neighbours)])
    fleet.leave([announce(empty_farm, CARD, "b")])
    result = submit(empty_farm, {"k": writes(1)})
    fleet.retire_replaced("a", [new])
    assert {member.state for member in fleet.members()} == {"away"}

    fleet.retire_replaced("b", [new])
    assert sorted(d.queue for d in fleet.select()) == sorted(d.queue for d in neighbours)
    notes = []
    assert waiting.wait(empty_farm, result, patience=1e9, on_note=notes.append).pending
    assert "not expected back: its driver changed on b (driver 1.0 is now 2.0)" in notes[0]

    announce(empty_farm, CARD, "b")
    assert fleet.retirements() == {}
    assert serve(empty_farm).id == result.rows[0].build.id
