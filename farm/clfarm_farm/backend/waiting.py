"""Waiting for a submission, through outages, without ever waiting in silence or for ever."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Mapping

from clfarm.errors import FarmError
from clfarm.units import format_seconds
from clfarm_farm.backend.build_feed import POLL_SECONDS, BuildFeed, RedisFeed, WorkerPresence
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.fleet import Worker
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.result import Result

PATIENCE_SECONDS = 120.0
_OUTAGE_SECONDS = 300.0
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
    """`follow`, for someone with the farm's credentials."""
    return follow(RedisFeed(farm, jobs or {}), result, patience, on_change, on_note)


def follow(
    feed: BuildFeed,
    result: Result,
    patience: float,
    on_change: Callable[[Result], None],
    on_note: Callable[[str], None],
) -> Result:
    """The result, once every build has ended.

    It still has pending builds if, for `patience` seconds, all that were left had no worker;
    or at once, if their fingerprints were retired.
    """
    waiter = _Waiter(feed, result, on_note)
    failing_since = None
    with contextlib.closing(feed):
        while waiter.result.pending and waiter.stalled_for() <= patience:
            try:
                waiter.step()
                failing_since = None
            except FarmError as error:
                waiter.recover()
                if failing_since is None:
                    failing_since = time.monotonic()
                    on_note(f"{error.cause}; retrying for up to {format_seconds(_OUTAGE_SECONDS)}")
                elif time.monotonic() - failing_since > _OUTAGE_SECONDS:
                    remedy = f"when it is back, run clfarm show {result.submission.id} --wait"
                    raise FarmError(error.cause, remedy) from error
                time.sleep(POLL_SECONDS)
            on_change(waiter.result)
    return waiter.result


def away(farm: Farm, result: Result) -> dict[str, str]:
    return without_workers(farm.fleet.workers(), result)


def without_workers(workers: Iterable[Worker], result: Result) -> dict[str, str]:
    """By fingerprint, the title of each device whose pending builds no worker can take."""
    formats: dict[str, int] = {}
    for worker in workers:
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
    def __init__(self, feed: BuildFeed, result: Result, on_note: Callable[[str], None]) -> None:
        self.result = result
        self._feed, self._on_note = feed, on_note
        self._settled = 0.0
        self._notes: list[str] = []
        self._stalled_since: float | None = None

    def stalled_for(self) -> float:
        return -1.0 if self._stalled_since is None else time.monotonic() - self._stalled_since

    def recover(self) -> None:
        self._feed.close()
        self._stalled_since = None
        self._settled = time.monotonic() + _SETTLE_SECONDS

    def step(self) -> None:
        update = self._feed.update(self.result)
        if update.requeued:
            self._on_note("Redis has lost some of the jobs, so they are queued again")
            self._settled = time.monotonic() + _SETTLE_SECONDS
        if builds := {build.id: build for build in update.builds}:
            rows = (
                row._replace(build=builds[row.build.id]) if row.build.id in builds else row
                for row in self.result.rows
            )
            self.result = Result(self.result.submission, tuple(rows))
        if update.attendance and time.monotonic() >= self._settled:
            self._watch_workers(update.attendance)

    def _watch_workers(self, presence: WorkerPresence) -> None:
        absent, reasons = without_workers(presence.workers, self.result), presence.retirements
        queues = {row.entry.fingerprint: row.device.queue for row in self.result.pending}
        retired = {name: reasons[queues[name]] for name in absent if queues[name] in reasons}
        served = {worker.queue for worker in presence.workers}
        notes = []
        for name, title in absent.items():
            if name in retired:
                notes.append(_retired_note(name, title, retired[name]))
            else:
                notes.append((_old_note if queues[name] in served else away_note)(name, title))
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
