from concurrent.futures import ThreadPoolExecutor

import pytest

from clfarm.errors import FarmError, LimitError
from clfarm.programs.scan import scan
from clfarm.records import decode, new_id
from clfarm_farm.backend import job_limit, results, submitting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.backend.jobs import Job, Turns
from clfarm_farm.builds.request import Request, Terms
from clfarm_farm.builds.submission import Submitter
from tests.support.farm import eventually
from tests.support.jobs import CARD, card, keys, serve

ANN, BOB = Submitter("ann", 3), Submitter("bob", 3)


def submit(farm, submitter, names, **terms):
    """A program for each name."""
    requests = [Request(name, scan(f"kernel void {name}() {{}}")) for name in names]
    submitted = submitting.submit(farm, "t", lambda _: requests, [CARD], Terms(**terms), submitter)
    return submitted.result


def numbered(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def jobs_named(names, device=CARD, job_format=1, **terms):
    place = (device.fingerprint.id, device.queue)
    return [
        Job(new_id("b"), scan(name).id, *place, name, terms=Terms(**terms), format=job_format)
        for name in names
    ]


def enqueue(farm, submitter, names, **more):
    farm.jobs.enqueue(new_id("s"), jobs_named(names, **more), Turns(submitter))


def take(farm, count=None, device=CARD):
    names = []
    while len(names) != count and (lease := farm.jobs.claim(device.queue, "here:1")):
        names.append(decode(Job, lease.record).name)
    return names


def test_a_submission_past_the_limit_is_refused_with_nothing_stored_or_queued(empty_farm):
    first = submit(empty_farm, ANN, "ab").submission
    assert results.find_submission(empty_farm, first.id).submitter == "ann"
    take(empty_farm, 1)
    stored = keys(empty_farm)
    with pytest.raises(LimitError, match=r"ann may have 3 jobs .* it has 2, .* needs 2 more"):
        submit(empty_farm, ANN, "cd")
    with pytest.raises(LimitError, match="alone needs 4; submit fewer"):
        submit(empty_farm, BOB, "cdef")
    assert (keys(empty_farm), empty_farm.jobs.pending()) == (stored, 2)
    submit(empty_farm, ANN, "c")
    submit(empty_farm, BOB, "def")
    assert submit(empty_farm, None, "ghij").submission.submitter == ""


def test_ended_reused_and_repeated_work_does_not_count(empty_farm):
    submit(empty_farm, ANN, "abc")
    submit(empty_farm, ANN, "abc")
    serve(empty_farm)
    assert len(submit(empty_farm, ANN, "abcd").pending) == 3
    with pytest.raises(LimitError):
        submit(empty_farm, ANN, "e")


def test_a_job_is_a_tokens_until_it_cancels_though_another_still_wants_it(empty_farm):
    mine = submit(empty_farm, ANN, "abc")
    ids = [row.build.id for row in mine.rows]

    def owners():
        return [name for name in ("ann", "bob") if empty_farm.jobs.is_wanted_by(name, ids[0])]

    assert owners() == ["ann"]
    submit(empty_farm, BOB, "abc")
    assert owners() == ["ann", "bob"]
    assert set(empty_farm.jobs.cancel(mine.submission.id, ids).values()) == {"wanted"}
    assert owners() == ["bob"]
    submit(empty_farm, ANN, "def")


def test_the_limit_holds_for_submissions_at_once_through_several_connections(empty_farm):
    def accepted(name):
        try:
            return bool(submit(Farm(empty_farm.address), ANN, [name]))
        except LimitError:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(accepted, numbered("k", 8))) == 3
    assert empty_farm.jobs.pending() == 3


def test_jobs_count_during_their_upload_and_no_longer_once_it_has_failed(empty_farm):
    with job_limit.reserved(empty_farm.redis, ANN, new_id("s"), jobs_named("xyz")):
        assert empty_farm.redis.ttl(key("reserved", "ann")) > 0
        with pytest.raises(LimitError):
            submit(empty_farm, ANN, "a")
    address = empty_farm.address
    no_bucket = Farm(type(address)(address.redis_url, "s3://no-such-bucket", address.aws))
    with pytest.raises(FarmError, match="no-such-bucket"):
        submit(no_bucket, ANN, "abc")
    submit(empty_farm, ANN, "def")


def test_a_token_with_many_jobs_gets_room_again_after_a_refusal(empty_farm):
    def accepted():
        try:
            return bool(submit(empty_farm, Submitter("ann", 250), "x"))
        except LimitError:
            return False

    enqueue(empty_farm, "ann", numbered("a", 250))
    assert not accepted()
    empty_farm.jobs.cancel(None, [empty_farm.jobs.claim(CARD.queue, "here:1").id])
    eventually(accepted)


def test_restored_jobs_are_the_tokens_again(empty_farm):
    submission = submit(empty_farm, ANN, "abc").submission
    empty_farm.redis.flushall()
    jobs = [Job.of(entry, CARD, submission.terms) for entry in submission.entries]
    empty_farm.jobs.restore(submission.id, jobs, submission.submitter)
    with pytest.raises(LimitError):
        submit(empty_farm, ANN, "d")


@pytest.mark.parametrize("second", ["ann", "bob"])
@pytest.mark.parametrize("nightly", [False, True])
def test_a_small_submission_alternates_with_a_large_one(empty_farm, second, nightly):
    enqueue(empty_farm, "ann", numbered("a", 9), job_format=2, nightly=nightly)
    take(empty_farm, 2)
    enqueue(empty_farm, second, "xy", nightly=nightly)
    assert take(empty_farm, 6) == ["a2", "x", "a3", "y", "a4", "a5"]


def test_many_submissions_of_one_job_take_the_turns_of_one_submitter(empty_farm):
    enqueue(empty_farm, "ann", numbered("a", 4))
    for name in numbered("b", 6):
        enqueue(empty_farm, "bob", [name])
    assert take(empty_farm, 4) == ["a0", "b0", "a1", "b1"]
    enqueue(empty_farm, "cy", "c")
    assert "c" in take(empty_farm, 3)
    assert take(empty_farm) == ["a3", "b3", "b4", "b5"]


def test_asking_again_for_a_queued_job_costs_no_turn(empty_farm):
    enqueue(empty_farm, "ann", numbered("a", 9))
    for name in "xxxxxy":
        enqueue(empty_farm, "bob", name)
    assert take(empty_farm, 4) == ["a0", "x", "a1", "y"]


def test_a_submission_keeps_its_order_across_waves_and_batches(empty_farm):
    names = [f"k{number:02}" for number in range(40)]
    submit(empty_farm, None, names)
    enqueue(empty_farm, "ann", numbered("a", 510))
    taken = take(empty_farm)
    assert taken[:80:2] == names
    assert [name for name in taken if name not in names] == numbered("a", 510)


def test_turns_that_pass_during_an_upload_are_not_made_up(empty_farm):
    enqueue(empty_farm, "ann", numbered("a", 9))
    submission, turns = new_id("s"), Turns("bob")
    empty_farm.jobs.enqueue(submission, jobs_named("x"), turns)
    take(empty_farm, 6)
    empty_farm.jobs.enqueue(submission, jobs_named("yz"), turns)
    assert take(empty_farm, 4) == ["a5", "y", "a6", "z"]


def test_each_queue_has_its_own_turns(empty_farm):
    other = card(name="Other")
    enqueue(empty_farm, "ann", numbered("a", 5))
    enqueue(empty_farm, "ann", numbered("o", 5), device=other)
    both = jobs_named("wx") + jobs_named("yz", other)
    empty_farm.jobs.enqueue(new_id("s"), both, Turns("bob"))
    assert take(empty_farm, 4) == ["a0", "w", "a1", "x"]
    assert take(empty_farm, 4, other) == ["o0", "y", "o1", "z"]


def test_the_counter_of_earlier_clients_puts_their_jobs_last(empty_farm):
    enqueue(empty_farm, "ann", "ab")
    enqueue(empty_farm, "bob", "wxyz")
    ((_, last),) = empty_farm.redis.zrange(key("queue", CARD.queue), -1, -1, withscores=True)
    assert last < empty_farm.redis.incr(key("sequence")) <= last + 2


def test_what_redis_keeps_of_submitters_is_bounded_and_expires(empty_farm):
    redis = empty_farm.redis
    enqueue(empty_farm, "", numbered("a", 20), nightly=True)
    for name in numbered("t", 8):
        enqueue(empty_farm, name, [name], nightly=True)
        take(empty_farm, 2)
    for name in numbered("k", 6):
        submit(empty_farm, ANN, [name])
        serve(empty_farm)
    (starts,) = redis.keys(key("starts", "*"))
    assert redis.zcard(starts) == 1
    assert redis.hlen(key("jobs-of", "ann")) <= ANN.most_jobs
    assert min(redis.ttl(starts), redis.ttl(key("jobs-of", "ann"))) > 0
