"""Making a submission: reuse what the index has, and queue the rest."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clfarm.errors import FarmError, InputError
from clfarm.records import new_id
from clfarm_farm.backend import broker, job_limit, outbox
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.backend.gc_pins import GcPins
from clfarm_farm.backend.jobs import Job, Turns
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request, Requests, Terms
from clfarm_farm.builds.result import Result, Row
from clfarm_farm.builds.submission import Entry, Submission, Submitter

_FIRST_WAVE = 32


class Submitted(NamedTuple):
    result: Result
    """As it stood at once: reused builds whole, the others queued."""
    jobs: dict[str, Job]
    """By build id, to be queued again should Redis lose them."""


class _Asked(NamedTuple):
    device: Device
    request: Request
    answer: Build | Job


def submit(
    farm: Farm,
    project: str,
    requests: Requests,
    devices: Sequence[Device],
    terms: Terms,
    submitter: Submitter | None = None,
) -> Submitted:
    """Past the submitter's limit it raises `LimitError`, with nothing uploaded or queued."""
    with farm.pins() as pins:
        asked = [one for device in devices for one in _ask(farm, pins, device, requests, terms)]
        return _submit(farm, project, asked, devices, terms, submitter)


def _submit(
    farm: Farm,
    project: str,
    asked: Sequence[_Asked],
    devices: Sequence[Device],
    terms: Terms,
    submitter: Submitter | None,
) -> Submitted:
    if not asked:
        raise InputError(
            "the project has no program for the chosen devices",
            "choose other devices with --device",
        )
    submission_id, name = new_id("s"), submitter.name if submitter else ""
    needed = [one.answer for one in asked if isinstance(one.answer, Job)]
    with job_limit.reserved(farm.redis, submitter, submission_id, needed):
        jobs = _queue(farm, submission_id, asked, Turns(name))
    rows = []
    for device, request, answer in asked:
        if isinstance(answer, Job):
            build = Build(jobs[answer.id].id, answer.program_id, answer.fingerprint, "queued")
        else:
            build = answer
        rows.append(
            Row(Entry.of(request, device, build.id, cached=not build.pending), device, build)
        )
    submission = Submission(
        submission_id,
        time.time(),
        project,
        terms,
        {device.fingerprint.id: device for device in devices},
        tuple(row.entry for row in rows),
        tuple(dict.fromkeys(note for one in asked for note in one.request.snapshot.notes)),
        name,
    )
    _record(farm, submission, [row.build for row in rows if row.entry.cached])
    return Submitted(Result(submission, tuple(rows)), {job.id: job for job in jobs.values()})


def wake(farm: Farm, jobs: Sequence[Job]) -> None:
    slots = _slots(farm)
    # Workers also look for jobs by themselves, every few seconds.
    with contextlib.suppress(FarmError):
        broker.wake(farm.address.redis_url, Counter(job.queue for job in jobs) & slots)


def places_with_families(jobs: Sequence[Job], slots: Mapping[str, int]) -> dict[str, float]:
    """By job, where it belongs in its queue. The real devices' jobs keep their order.

    A family's job may need the real device's build, so it follows that job by one round of the
    queue's slots. Any later, and cores would idle while NVIDIA's driver makes its contexts.
    """
    real: dict[tuple[str, str], int] = {}
    places: dict[str, float] = {}
    counts = Counter[str]()
    for job in (job for job in jobs if not job.family):
        places[job.id] = real[job.queue, job.program_id] = counts[job.queue]
        counts[job.queue] += 1
    for job in (job for job in jobs if job.family):
        places[job.id] = real.get((job.queue, job.program_id), 0) + slots.get(job.queue, 0) + 0.5
    return places


def _slots(farm: Farm) -> Counter[str]:
    slots = Counter[str]()
    for worker in farm.fleet.workers():
        slots[worker.queue] += worker.slots
    return slots


def _ask(
    farm: Farm, pins: GcPins, device: Device, requests: Requests, terms: Terms
) -> list[_Asked]:
    wanted = requests(device.fingerprint)
    pins.add(request.snapshot.id for request in wanted)
    asked = []
    for request, build, verdict in farm.index.judged(wanted, device):
        if build and not terms.fresh and verdict.reusable:
            asked.append(_Asked(device, request, build))
        else:
            job = Job.of(Entry.of(request, device, new_id("b")), device, terms)
            asked.append(_Asked(device, request, job))
    missed = (one.request.snapshot for one in asked if isinstance(one.answer, Job))
    pins.add(file.sha256 for snapshot in missed for file in snapshot.program.files)
    return asked


def _queue(farm: Farm, submission_id: str, asked: Sequence[_Asked], turns: Turns) -> dict[str, Job]:
    """The jobs as they were queued, by the id that each was first given."""
    new = [(one.answer, one.request) for one in asked if isinstance(one.answer, Job)]
    if not new:
        return {}
    known: dict[str, float | None] = {}
    for fingerprint in {job.fingerprint for job, _ in new}:
        own = [job for job, _ in new if job.fingerprint == fingerprint]
        seconds = farm.index.known_seconds(fingerprint, [job.name for job in own])
        known.update(zip((job.id for job in own), seconds, strict=True))

    def length(pair: tuple[Job, Request]) -> tuple[float, int]:
        """The longest goes first, so that none is left running alone at the end."""
        seconds = known[pair[0].id]
        return -math.inf if seconds is None else seconds, len(pair[1].snapshot.texts[0])

    new.sort(key=length, reverse=True)
    if any(job.family for job, _ in new):
        places = places_with_families([job for job, _ in new], _slots(farm))
        new.sort(key=lambda pair: places[pair[0].id])
    queued: dict[str, Job] = {}
    # The workers start on the first few while the rest are uploaded.
    for wave in filter(None, (new[:_FIRST_WAVE], new[_FIRST_WAVE:])):
        farm.store.put_programs(request.snapshot for _, request in wave)
        jobs = [job for job, _ in wave]
        ids = farm.jobs.enqueue(submission_id, jobs, turns)
        wake(farm, jobs)
        queued |= {job.id: replace(job, id=shared) for job, shared in zip(jobs, ids, strict=True)}
    return queued


def _record(farm: Farm, submission: Submission, reused: Sequence[Build]) -> None:
    record = submission.encode()
    pipeline = farm.redis.pipeline(transaction=False)
    pipeline.hset(outbox.UNARCHIVED, submission.id, record.decode())
    pipeline.hincrby(key("counts"), "hits", len(reused))
    pipeline.hincrby(key("counts"), "misses", len(submission.entries) - len(reused))
    pipeline.hincrbyfloat(key("counts"), "seconds_saved", sum(b.seconds_to_build for b in reused))
    farm.redis.gather(pipeline)
    if len(reused) < len(submission.entries):
        with contextlib.suppress(FarmError):
            outbox.archive(farm, submission.id, record)
