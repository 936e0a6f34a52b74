"""Jobs and their leases. Each change of state is one Lua script; lua/ holds them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec

from clfarm.errors import NewerFormatError
from clfarm.hashing import sha256
from clfarm.programs.program import NEWEST_VERSION
from clfarm.programs.sizes import Sizes
from clfarm.records import FingerprintId, Id, Record, Sha256
from clfarm_farm.backend.broker import celery_queue
from clfarm_farm.backend.database import Database, batches, key
from clfarm_farm.backend.mismatches import note_mismatch
from clfarm_farm.builds.build import Build, BuildStatus
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Terms
from clfarm_farm.builds.submission import Entry
from clfarm_farm.builds.trial import Trial
from clfarm_farm.builds.verdict import Need, displaces

LEASE_SECONDS = 15.0
# A queue is sorted by turn, to which a nightly job adds this. lua/enqueue.lua gives the turns.
_NIGHTLY = 2**48
# Of a job for a family. A later version of programs must take the number after this one.
_FAMILY_FORMAT = NEWEST_VERSION + 1


class Job(Record, frozen=True):
    """Its format says what it needs, so that only a worker which can build it takes it."""

    newest = _FAMILY_FORMAT
    id: Id
    """The id that its build will have."""
    program_id: Sha256
    fingerprint: FingerprintId
    queue: FingerprintId
    name: str
    paths: tuple[str, ...] = ()
    sizes: Sizes = Sizes()
    trials: tuple[Trial, ...] = ()
    terms: Terms = Terms()
    target: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9][a-z0-9-]*\Z")] | None = None
    """For an offline compiler."""
    family: str | None = None
    """One that the queue's device builds for."""

    @staticmethod
    def format_of(entry: Entry, device: Device) -> int:
        return _FAMILY_FORMAT if device.fingerprint.is_family else entry.version

    @classmethod
    def of(cls, entry: Entry, device: Device, terms: Terms) -> Self:
        """The job that the entry waits for."""
        target = device.title.partition(":")[2] if device.fingerprint.offline else None
        place = (entry.build, entry.program_id, entry.fingerprint, device.queue)
        trials = Need.of(entry, device).trials
        return cls(
            *place,
            entry.name,
            entry.paths,
            entry.sizes,
            trials,
            terms,
            target,
            device.family if device.fingerprint.is_family else None,
            format=cls.format_of(entry, device),
        )

    def build(self, status: BuildStatus, **fields: Any) -> Build:
        place = (self.id, self.program_id, self.fingerprint)
        return Build(*place, status, self.name, self.paths, **fields)

    @property
    def share(self) -> str:
        """Equal for jobs that one compile can answer."""
        terms = self.terms
        work = (self.program_id, self.fingerprint, self.sizes, self.trials)
        run = (terms.timeout, terms.memory, terms.repeat, terms.rebuild)
        return sha256(msgspec.json.encode((work, run)))[:32]


class Lease(NamedTuple):
    id: str
    token: str
    record: str
    """The job, not yet checked."""
    attempt: int
    claimed: float
    queued: float = 0.0
    """By Redis's clock, as `claimed` is. Zero for a job that an earlier clfarm queued."""
    submission: str = ""
    """The id of one that wants the job."""


class Running(NamedTuple):
    id: str
    name: str
    fingerprint: str
    queue: str
    worker: str
    seconds: float
    attempt: int
    program_id: str


class Backlog(NamedTuple):
    interactive: int
    nightly: int


@dataclass
class Turns:
    """Where one submission's further jobs go. The client keeps it, so Redis need not."""

    submitter: str = ""
    next: str = "{}"
    """The next turn in each queue, as the script last returned them."""


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def enqueue(
        self, submission_id: str, jobs: Sequence[Job], turns: Turns | None = None
    ) -> list[str]:
        """Queue the jobs in this order. A job that is already there is shared, and keeps its id.

        A submission that is queued in several calls passes the same `turns` to each.
        """
        return self._add(submission_id, jobs, turns or Turns(), keep_ids=False)

    def restore(self, submission_id: str, jobs: Sequence[Job], submitter: str = "") -> None:
        """Queue jobs that Redis has lost, under the ids that the stored submission gives them."""
        self._add(submission_id, jobs, Turns(submitter), keep_ids=True)

    def _add(
        self, submission_id: str, jobs: Sequence[Job], turns: Turns, *, keep_ids: bool
    ) -> list[str]:
        ids: list[str] = []
        for batch in batches(jobs):
            words: list[str | bytes] = []
            for job in batch:
                part = _part(job.queue, job.format)
                words += [job.id, job.share, part, job.program_id, job.fingerprint, job.name]
                words.append(job.encode())
            least = _NIGHTLY if batch[0].terms.nightly else 0
            added, turns.next = self._database.script(
                "enqueue",
                *(submission_id, turns.submitter, least, _NIGHTLY, Job.newest),
                *(int(keep_ids), turns.next, *words),
            )
            ids += added
        return ids

    def is_wanted_by(self, submitter: str, job_id: str) -> bool:
        """Whether the job is queued or running for a submission of the token with this name."""
        return bool(self._database.script("wanted", submitter, job_id))

    def claim(self, queue: str, worker: str, seconds: float = LEASE_SECONDS) -> Lease | None:
        """Jobs of a later format are left, with their attempts, for a worker that can read them."""
        token, lease_ms = os.urandom(8).hex(), int(seconds * 1000)
        later = _part(queue, Job.newest + 1)
        found = self._database.script("claim", token, worker, lease_ms, later, *_parts(queue))
        if found == "newer":
            raise NewerFormatError("jobs of a later clfarm are waiting", "upgrade this worker")
        if not found:
            return None
        job_id, record, attempt, claimed_ms, queued_ms, submission = found
        return Lease(
            job_id, token, record, attempt, claimed_ms / 1000, queued_ms / 1000, submission
        )

    def renew(self, lease: Lease, seconds: float = LEASE_SECONDS) -> bool:
        return bool(self._database.script("renew", lease.id, lease.token, int(seconds * 1000)))

    def release(self, lease: Lease, fault: str = "") -> None:
        """Hand a job back. With a fault, the attempt counts towards its three."""
        self._database.script("release", lease.id, lease.token, fault)

    def commit(
        self, lease: Lease, build: Build, indexed: Build | None
    ) -> Literal["committed", "fenced", "outdated"]:
        """End a job. `outdated` means that the index no longer holds `indexed`; nothing changed."""
        note_mismatch(self._database, build)
        return self._database.script(  # type: ignore[no-any-return]
            "commit",
            *(lease.id, lease.token, build.encode(), "reused" if build.reused else build.status),
            int(not build.reused and displaces(build, indexed)),
            indexed.id if indexed else "",
            build.seconds_to_build,
        )

    def reap(self, seconds: float = LEASE_SECONDS) -> int:
        return int(self._database.script("reap", int(seconds * 1000)))

    def cancel(self, submission_id: str | None, ids: Sequence[str]) -> dict[str, str]:
        """Per job: `cancelled`, `wanted` by another submission, or `ended` already."""
        outcomes: dict[str, str] = {}
        for batch in batches(ids):
            answers = self._database.script("cancel", submission_id or "", *batch)
            outcomes.update(zip(batch, answers, strict=True))
        return outcomes

    def queued(self, queue: str) -> int:
        return sum(self.backlog(queue))

    def has_wake_ups(self, queue: str) -> bool:
        """Whether Celery messages are waiting for the queue's workers."""
        return bool(self._database.call("LLEN", celery_queue(queue)))

    def backlog(self, queue: str) -> Backlog:
        pipeline = self._database.pipeline()
        for part in _parts(queue):
            pipeline.zcount(key("queue", part), "-inf", f"({_NIGHTLY}")
            pipeline.zcount(key("queue", part), _NIGHTLY, "+inf")
        counts = self._database.gather(pipeline)
        return Backlog(sum(counts[::2]), sum(counts[1::2]))

    def unended(self) -> list[tuple[str, str, str]]:
        """The id, fingerprint and program of each job that is queued or running."""
        ids = [job_id for _, job_id in self._database.hscan_iter(key("shares"), count=1000)]
        pipeline = self._database.pipeline(transaction=False)
        for job_id in ids:
            pipeline.hmget(key("job", job_id), ["fingerprint", "program"])
        found = zip(ids, self._database.gather(pipeline), strict=True)
        return [(job_id, *place) for job_id, place in found if all(place)]

    def pending(self) -> int:
        """How many jobs are queued or running."""
        return int(self._database.call("HLEN", key("shares")))

    def running(self) -> list[Running]:
        ids = self._database.call("ZRANGE", key("leases"), 0, -1)
        pipeline = self._database.pipeline(transaction=False)
        fields = ["name", "fingerprint", "queue", "worker", "started", "attempts", "program"]
        for job_id in ids:
            pipeline.hmget(key("job", job_id), fields)
        found = zip(ids, self._database.gather(pipeline), strict=True)
        now = self._database.now()
        return [
            Running(
                *(job_id, name, fingerprint, part.partition(":")[0], worker),
                *(now - int(began) / 1000, int(attempt), program),
            )
            for job_id, (name, fingerprint, part, worker, began, attempt, program) in found
            if began
        ]


def _part(queue: str, job_format: int) -> str:
    """A queue has a sorted set for each format, as the first release takes any job that it sees."""
    return queue if job_format == 1 else f"{queue}:{job_format}"


def _parts(queue: str) -> list[str]:
    return [_part(queue, job_format) for job_format in range(1, Job.newest + 1)]
