"""Finding submissions and builds by id, wherever they are by now."""

from collections.abc import Sequence
from functools import partial

from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError, InputError
from clfarm.records import decode
from clfarm_farm.backend import outbox
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.ids import is_id
from clfarm_farm.builds.result import Result, Row
from clfarm_farm.builds.submission import Entry, Submission


def check_id(text: str, kinds: str = "bs") -> str:
    if not is_id(text, kinds):
        what = " or ".join({"b": "a build", "s": "a submission"}[kind] for kind in kinds)
        starts = " or ".join(f"{kind}-" for kind in kinds)
        raise InputError(
            f"{text!r} is not the id of {what}",
            f"give one that begins with {starts}, as clfarm submit and clfarm show print them",
        )
    return text


def find_submission(farm: Farm, submission_id: str) -> Submission:
    check_id(submission_id, "s")
    if record := farm.redis.call("HGET", outbox.UNARCHIVED, submission_id):
        return decode(Submission, record)
    if submission := farm.store.submission(submission_id):
        return submission
    raise _unknown(submission_id)


def find_result(farm: Farm, submission_id: str) -> Result:
    submission = find_submission(farm, submission_id)
    return Result.of(submission, current_builds(farm, submission.entries))


def find_row(farm: Farm, build_id: str) -> Row:
    """A build by itself, under the names that its first submitter gave it."""
    check_id(build_id, "b")
    record, token = farm.redis.call("HMGET", key("job", build_id), "record", "token")
    build: Build | None
    if record:
        build = decode(Job, record).build("running" if token else "queued")
    elif record := farm.redis.call("HGET", outbox.UNMARKED, build_id):
        build = decode(Build, record)
    elif not (build := farm.store.build(build_id)):
        raise _unknown(build_id)
    trials = tuple(result.trial for result in build.trials)
    entry = Entry(
        build.name, build.program_id, build.fingerprint, build.id, False, build.paths, trials=trials
    )
    device = farm.store.device(build.fingerprint) or Device(Fingerprint({"device": "unknown"}))
    return Row(entry, device, build)


def current_builds(farm: Farm, entries: Sequence[Entry]) -> list[Build]:
    """Each entry's build. One that the farm has no record of is `lost`."""
    builds, message = (
        recorded_builds(farm, entries),
        "the farm has no record of it; submit it again",
    )
    return [builds.get(entry.build) or _lost(entry, message) for entry in entries]


def recorded_builds(farm: Farm, entries: Sequence[Entry]) -> dict[str, Build]:
    """By id, those that Redis or S3 has a record of."""
    builds = builds_in_redis(farm, entries)
    if elsewhere := [entry for entry in entries if entry.build not in builds]:
        from clfarm_farm.backend.parallel_requests import in_parallel

        builds |= {b.id: b for b in in_parallel(partial(_stored, farm), elsewhere) if b}
    return builds


def builds_in_redis(farm: Farm, entries: Sequence[Entry]) -> dict[str, Build]:
    """By id. The places are read in the order that a build moves through them, and S3 is next."""
    pipeline = farm.redis.pipeline(transaction=False)
    for entry in entries:
        pipeline.hmget(key("job", entry.build), ["attempts", "worker"])
        pipeline.hget(outbox.UNMARKED, entry.build)
        pipeline.hget(key("index", entry.fingerprint), entry.program_id)
    answers = farm.redis.gather(pipeline)
    builds: dict[str, Build] = {}
    for number, entry in enumerate(entries):
        (attempts, worker), unmarked, indexed = answers[3 * number : 3 * number + 3]
        if attempts is not None:
            builds[entry.build] = Build(
                *(entry.build, entry.program_id, entry.fingerprint),
                "running" if worker else "queued",
                attempt=int(attempts),
                worker=worker or "",
            )
        elif unmarked or (indexed and f'"id":"{entry.build}"' in indexed):
            builds[entry.build] = decode(Build, unmarked or indexed)
    return builds


def _stored(farm: Farm, entry: Entry) -> Build | None:
    try:
        build = farm.store.build(entry.build)
    except DamagedError as error:
        return _lost(entry, str(error))
    return build if build and build.id == entry.build else None


def _lost(entry: Entry, message: str) -> Build:
    return Build(entry.build, entry.program_id, entry.fingerprint, "lost", message=message)


def _unknown(identifier: str) -> InputError:
    return InputError(
        f"the farm does not know {identifier}",
        "check the id, and that you are using the right farm",
    )
