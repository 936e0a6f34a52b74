"""What a waiter is told of a submission's builds, and how that is read from Redis."""

import time
from collections.abc import Mapping, Sequence
from typing import Protocol, Self

import msgspec
from msgspec.structs import replace
from redis.client import PubSub

from clfarm_farm.backend import results, submitting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import batches, key
from clfarm_farm.backend.fleet import Worker
from clfarm_farm.backend.jobs import Job
from clfarm_farm.backend.status import OUTCOMES
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.result import Result
from clfarm_farm.builds.submission import Entry, Submission

POLL_SECONDS = 1.0


class WorkerPresence(msgspec.Struct, frozen=True):
    workers: Sequence[Worker]
    retirements: Mapping[str, str]
    """Why each queue that was retired is not expected back."""

    @classmethod
    def of(cls, farm: Farm) -> Self:
        return cls(farm.fleet.workers(), farm.fleet.retirements())


class BuildUpdate(msgspec.Struct, frozen=True):
    builds: Sequence[Build] = ()
    """Those that may have changed."""
    requeued: bool = False
    """Whether Redis had lost some of the jobs, which are now queued again."""
    attendance: WorkerPresence | None = None


class BuildFeed(Protocol):
    def update(self, result: Result) -> BuildUpdate:
        """It returns when a pending build ends, and otherwise after about `POLL_SECONDS`."""

    def close(self) -> None:
        """The next update, if one is asked for, comes at once and is complete."""


class RedisFeed:
    def __init__(self, farm: Farm, jobs: Mapping[str, Job]) -> None:
        self._farm, self._jobs = farm, jobs
        self._endings: PubSub | None = None
        self._next_poll = 0.0

    def update(self, result: Result) -> BuildUpdate:
        """Hear of builds as they end, and look at them all now and then, as news can be lost."""
        ended, entries = self._ended(), [row.entry for row in result.pending]
        if (start := time.monotonic()) < self._next_poll:
            heard = [entry for entry in entries if entry.build in ended]
            return read_update(self._farm, result.submission, heard, self._jobs)
        update = read_update(self._farm, result.submission, entries, self._jobs)
        update = replace(update, attendance=WorkerPresence.of(self._farm))
        self._next_poll = start + max(POLL_SECONDS, 20 * (time.monotonic() - start))
        return update

    def close(self) -> None:
        if self._endings:
            self._endings.close()
        self._endings = None

    def _ended(self) -> set[str]:
        ended: set[str] = set()
        with self._farm.redis.reaching():
            if self._endings is None:
                self._endings = self._farm.redis.pubsub()
                self._endings.subscribe(key("ended"))
                self._next_poll = 0.0
            timeout = max(self._next_poll - time.monotonic(), 0.0)
            while message := self._endings.get_message(timeout=timeout):
                ended.add(message["data"])
                timeout = 0.0
        return ended


def read_update(
    farm: Farm, submission: Submission, entries: Sequence[Entry], jobs: Mapping[str, Job]
) -> BuildUpdate:
    """These entries' builds. A job that Redis has lost is queued again, from `jobs` if there."""
    if not entries:
        return BuildUpdate()
    builds = results.recorded_builds(farm, entries)
    lost = {entry.build: entry for entry in entries if entry.build not in builds}
    gone = [
        jobs.get(build_id) or Job.of(entry, submission.devices[entry.fingerprint], submission.terms)
        for build_id, entry in lost.items()
    ]
    if gone:
        farm.jobs.restore(submission.id, gone, submission.submitter)
        submitting.wake(farm, gone)
        for job in gone:
            builds[job.id] = Build(job.id, job.program_id, job.fingerprint, "queued")
    return BuildUpdate(list(builds.values()), bool(gone))


def job_states(farm: Farm, ids: Sequence[str]) -> str:
    """A letter for each: `q` if it is queued, `r` if it runs, and `e` if it is no job now."""
    return "".join(farm.redis.script("states", *batch) for batch in batches(ids))


def jobs_ended(farm: Farm) -> int:
    """A number that changes whenever any job ends."""
    return sum(int(number or 0) for number in farm.redis.call("HMGET", key("counts"), *OUTCOMES))
