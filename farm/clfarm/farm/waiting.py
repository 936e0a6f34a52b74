"""Waiting for a submission, through outages, without ever waiting in silence or for ever."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping

from msgspec.structs import replace
from redis.client import PubSub

from clfarm.builds.result import Result
from clfarm.errors import FarmError
from clfarm.farm import results, submitting
from clfarm.farm.connection import Farm
from clfarm.farm.database import key
from clfarm.farm.jobs import Job
from clfarm.units import format_seconds

PATIENCE_SECONDS = 120.0
_OUTAGE_SECONDS = 300.0
_POLL_SECONDS = 1.0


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

    It still has pending builds if, for `patience` seconds, all that were left had no worker.
    """
    waiter = _Waiter(farm, result, dict(jobs or {}), on_note)
    failing_since = None
    with contextlib.closing(waiter):
        while waiter.result.pending and waiter.stalled_for() <= patience:
            try:
                waiter.step()
                failing_since = None
            except FarmError as error:
                waiter.close()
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
    """The devices that have builds pending and no worker: each one's title, by fingerprint."""
    served = {worker.queue for worker in farm.fleet.workers()}
    devices = {row.entry.fingerprint: row.device for row in result.pending}
    return {name: device.title for name, device in devices.items() if device.queue not in served}


def away_note(fingerprint_id: str, title: str) -> str:
    return (
        f"{title} ({fingerprint_id[:8]}) has no worker now; its builds will run when one returns."
        f" If it is gone for good: clfarm devices --retire {fingerprint_id[:8]}"
    )


class _Waiter:
    def __init__(
        self, farm: Farm, result: Result, jobs: dict[str, Job], on_note: Callable[[str], None]
    ) -> None:
        self.result = result
        self._farm, self._jobs, self._on_note = farm, jobs, on_note
        self._endings: PubSub | None = None
        self._next_poll = 0.0
        self._away: dict[str, str] = {}
        self._stalled_since: float | None = None

    def stalled_for(self) -> float:
        return -1.0 if self._stalled_since is None else time.monotonic() - self._stalled_since

    def close(self) -> None:
        if self._endings:
            self._endings.close()
        self._endings = self._stalled_since = None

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
        self._watch_workers()
        self._next_poll = start + max(_POLL_SECONDS, 20 * (time.monotonic() - start))

    def _refresh(self, ids: set[str]) -> None:
        entries = [row.entry for row in self.result.pending if row.entry.build in ids]
        if not entries:
            return
        builds = {build.id: build for build in results.current_builds(self._farm, entries)}
        gone = [i for i, b in builds.items() if b.message == results.UNRECORDED and i in self._jobs]
        if gone:
            self._on_note("Redis has lost some of the jobs, so they are queued again")
            jobs = [self._jobs[build_id] for build_id in gone]
            # Another waiter may have queued the same work first, under an id of its own.
            for job, now in zip(jobs, self._farm.jobs.enqueue(self._id, jobs), strict=True):
                builds[job.id] = replace(builds[job.id], id=now, status="queued", message=None)
                self._jobs[now] = job
            submitting.wake(self._farm, jobs)
        rows = tuple(
            row._replace(entry=replace(row.entry, build=build.id), build=build)
            if (build := builds.get(row.entry.build))
            else row
            for row in self.result.rows
        )
        self.result = Result(self.result.submission, rows)

    @property
    def _id(self) -> str:
        return self.result.submission.id

    def _watch_workers(self) -> None:
        absent = away(self._farm, self.result)
        for fingerprint_id in absent.keys() - self._away.keys():
            self._on_note(away_note(fingerprint_id, absent[fingerprint_id]))
        self._away = absent
        if any(row.entry.fingerprint not in absent for row in self.result.pending):
            self._stalled_since = None
        elif self._stalled_since is None:
            self._stalled_since = time.monotonic()
