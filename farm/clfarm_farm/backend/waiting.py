"""Waiting for a submission, through outages, without ever waiting in silence or for ever."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping

from msgspec.structs import replace
from redis.client import PubSub

from clfarm.errors import FarmError
from clfarm.units import format_seconds
from clfarm_farm.backend import results, submitting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.result import Result

PATIENCE_SECONDS = 120.0
_OUTAGE_SECONDS = 300.0
_POLL_SECONDS = 1.0
# How long workers need to announce themselves to a Redis that was away or wiped.
_SETTLE_SECONDS = 5.0


def wait(
    farm: Farm,
    result: Result,
    jobs: Mapping[str, Job] | None = None,
    *,
    patience: float = PATIENCE_SECONDS,
    on_change: Callable[[Result], None] = lambda result: None,
    on_note: Callable[[str], None] = lambda text: None,
) -> Result:
    """The result, once every build has ended.

    It still has pending builds if, for `patience` seconds, all that were left had no worker;
    or at once, if their fingerprints were retired.
    """
    terms = result.submission.terms
    jobs = jobs or {r.entry.build: Job.of(r.entry, r.device, terms) for r in result.pending}
    waiter = _Waiter(farm, result, jobs, on_note)
    failing_since = None
    with contextlib.closing(waiter):
        while waiter.result.pending and waiter.stalled_for() <= patience:
            try:
                waiter.step()
                failing_since = None
            except FarmError as error:
                waiter.recover()
                if failing_since is None:
                    failing_since = time.monotonic()
                    on_note(f"{error.cause}; trying for {format_seconds(_OUTAGE_SECONDS)}")
                elif time.monotonic() - failing_since > _OUTAGE_SECONDS:
                    remedy = f"when it is back, run clfarm show {result.submission.id} --wait"
                    raise FarmError(error.cause, remedy) from error
                time.sleep(_POLL_SECONDS)
            on_change(waiter.result)
    return waiter.result


def away(farm: Farm, result: Result) -> dict[str, str]:
    """By fingerprint, the title of each device whose pending builds no worker can take."""
    formats: dict[str, int] = {}
    for worker in farm.fleet.workers():
        formats[worker.queue] = max(worker.job_format, formats.get(worker.queue, 0))
    rows = result.pending
    served = {
        r.entry.fingerprint
        for r in rows
        if Job.format_of(r.entry, r.device) <= formats.get(r.device.queue, 0)
    }
    return {r.entry.fingerprint: r.device.title for r in rows if r.entry.fingerprint not in served}


def away_note(fingerprint_id: str, title: str) -> str:
    return (
        f"{title} ({fingerprint_id[:8]}) has no worker now; its builds will run when one returns."
        f" If it is gone for good: clfarm devices --retire {fingerprint_id[:8]}"
    )


class _Waiter:
    def __init__(
        self, farm: Farm, result: Result, jobs: Mapping[str, Job], on_note: Callable[[str], None]
    ) -> None:
        self.result = result
        self._farm, self._jobs, self._on_note = farm, jobs, on_note
        self._endings: PubSub | None = None
        self._next_poll = 0.0
        self._settled = 0.0
        self._notes: list[str] = []
        self._stalled_since: float | None = None

    def stalled_for(self) -> float:
        return -1.0 if self._stalled_since is None else time.monotonic() - self._stalled_since

    def close(self) -> None:
        if self._endings:
            self._endings.close()
        self._endings = self._stalled_since = None

    def recover(self) -> None:
        self.close()
        self._settled = time.monotonic() + _SETTLE_SECONDS

    def step(self) -> None:
        """Hear of builds as they end, and look at them all now and then, as news can be lost."""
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
        if time.monotonic() < self._next_poll:
            self._refresh(ended)
            return
        start = time.monotonic()
        self._refresh({row.entry.build for row in self.result.pending})
        if time.monotonic() >= self._settled:
            self._watch_workers()
        self._next_poll = start + max(_POLL_SECONDS, 20 * (time.monotonic() - start))

    def _refresh(self, ids: set[str]) -> None:
        entries = [row.entry for row in self.result.pending if row.entry.build in ids]
        if not entries:
            return
        builds = {build.id: build for build in results.current_builds(self._farm, entries)}
        if gone := [self._jobs[i] for i, b in builds.items() if b.message == results.UNRECORDED]:
            self._on_note("Redis has lost some of the jobs, so they are queued again")
            self._farm.jobs.restore(self.result.submission.id, gone)
            submitting.wake(self._farm, gone)
            self._settled = time.monotonic() + _SETTLE_SECONDS
            for job in gone:
                builds[job.id] = replace(builds[job.id], status="queued", message=None)
        rows = (row._replace(build=builds.get(row.build.id, row.build)) for row in self.result.rows)
        self.result = Result(self.result.submission, tuple(rows))

    def _watch_workers(self) -> None:
        absent = away(self._farm, self.result)
        reasons = self._farm.fleet.retirements() if absent else {}
        queues = {row.entry.fingerprint: row.device.queue for row in self.result.pending}
        retired = {name: reasons[queues[name]] for name in absent if queues[name] in reasons}
        attended = {worker.queue for worker in self._farm.fleet.workers()} if absent else set()
        notes = []
        for name, title in absent.items():
            if name in retired:
                notes.append(_retired_note(name, title, retired[name]))
            else:
                notes.append((_old_note if queues[name] in attended else away_note)(name, title))
        for note in notes:
            if note not in self._notes:
                self._on_note(note)
        self._notes = notes
        if len(absent) < len(queues):
            self._stalled_since = None
        elif len(retired) == len(queues):
            self._stalled_since = -math.inf
        elif self._stalled_since is None:
            self._stalled_since = time.monotonic()


def _old_note(fingerprint_id: str, title: str) -> str:
    return (
        f"{title} ({fingerprint_id[:8]}) has only workers of an earlier clfarm, which cannot build"
        " the programs that are left. They will run when one of those workers is upgraded."
    )


def _retired_note(fingerprint_id: str, title: str, reason: str) -> str:
    return (
        f"{title} ({fingerprint_id[:8]}) is not expected back: {reason}."
        " Cancel this submission and submit again, to build for the devices that the farm has now."
    )
