"""Serving one queue: what the Celery task does, and the upkeep that goes on beside it."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from clfarm.errors import ClfarmError
from clfarm_farm.backend import broker, outbox
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.jobs import Lease
from clfarm_workers.builder.builder import Builder
from clfarm_workers.builder.child_runner import DriverChanged
from clfarm_workers.sandbox.interface import Abandoned, Sandbox, WorkerFault
from clfarm_workers.worker.attempt import Attempt
from clfarm_workers.worker.compilation import SharedWork
from clfarm_workers.worker.slots import Rank, Slot
from clfarm_workers.worker.worker_config import WorkerConfig

_log = logging.getLogger("clfarm")

_LONGEST_PAUSE_SECONDS = 300.0


class Consumer:
    def __init__(self, farm: Farm, config: WorkerConfig, sandbox: Sandbox) -> None:
        self._farm, self._config = farm, config
        self._queue = config.local.device.queue
        self._builder = Builder(sandbox, config.local, Path(config.folder), config.memory)
        self._shared = SharedWork()
        self._round_seconds = min(config.lease_seconds / 7.5, 2.0)
        self._claimers: set[threading.Event] = set()
        # One thread of each device waits for a slot, so the devices take turns.
        self._in_line = threading.Lock()
        self._described, self._complaint = False, ""
        self._pause_seconds = 0.0
        self._pause_until: float | None = None
        self.stopping = threading.Event()
        self.driver_changed = False
        config.paused.unlink(missing_ok=True)

    def drain(self) -> None:
        """Claim and build until the queue has nothing for us."""
        try:
            while self._serve_one():
                self._pause_seconds, self._complaint = 0.0, ""
        except Abandoned:
            pass
        except DriverChanged:
            self.driver_changed = True
            self.stop()
        except WorkerFault:
            self._pause()
        except ClfarmError as error:
            # Workers look for jobs every few seconds, and would say the same each time.
            if str(error) != self._complaint:
                _log.warning("%s", error)
            self._complaint = str(error)

    def stop(self) -> None:
        """Kill the running compiles, which hands their jobs back."""
        self.stopping.set()
        for stop in list(self._claimers):
            stop.set()

    def close(self) -> None:
        self._builder.shared.close_idle()

    def run_maintenance(self) -> None:
        """Until stopped. Each task has a thread, so that a server that hangs delays no other."""
        for task in (self._maintain_bucket, self._config.heartbeat.touch):
            threading.Thread(target=self._repeat, args=(task,), daemon=True).start()
        self._repeat(self._maintain_queue)

    def _serve_one(self) -> bool:
        config, stop = self._config, threading.Event()
        slot = Slot(Path(config.folder), config.slots, stop)
        self._claimers.add(stop)
        try:
            if lease := self._claim(slot):
                Attempt(self._farm, config, self._builder, self._shared, lease, slot, stop).run()
            return lease is not None
        finally:
            slot.give_back()
            self._claimers.discard(stop)

    def _claim(self, slot: Slot) -> Lease | None:
        """The slot comes first, so that no job waits here while another machine is idle."""
        with self._in_line:
            if not slot.take(self._rank):
                return None
            return self._farm.jobs.claim(
                self._queue, self._config.worker, self._config.lease_seconds
            )

    def _rank(self) -> Rank | None:
        if self.stopping.is_set() or self._pause_until:
            return None
        interactive, nightly = self._farm.jobs.backlog(self._queue)
        return Rank.INTERACTIVE if interactive else Rank.NIGHTLY if nightly else None

    def _pause(self) -> None:
        """A broken machine fails fast, and would use up the attempts of a whole queue."""
        doubled = max(2 * self._pause_seconds, 2 * self._round_seconds)
        self._pause_seconds = min(doubled, _LONGEST_PAUSE_SECONDS)
        self._pause_until = time.monotonic() + self._pause_seconds
        _log.warning(
            "taking no job for %.0f s, or longer if S3 does not answer", self._pause_seconds
        )
        self._config.paused.touch()

    def _maintain_queue(self) -> None:
        """Take jobs back from dead workers, and make up for lost messages."""
        farm = self._farm
        farm.jobs.reap(self._config.lease_seconds)
        idle = 0 if self._pause_until else self._config.threads - len(self._claimers)
        wanted = min(farm.jobs.queued(self._queue), idle)
        if wanted > 0 and not farm.jobs.has_wake_ups(self._queue):
            broker.wake(farm.address.redis_url, {self._queue: wanted})

    def _maintain_bucket(self) -> None:
        over = self._pause_until is not None and time.monotonic() > self._pause_until
        if over or not self._described:
            self._farm.store.put_device(self._config.local.device)
            self._described = True
        if over:
            self._config.paused.unlink(missing_ok=True)
            self._pause_until = None
        if outbox.is_ours_to_flush(self._farm, self._round_seconds / 2):
            outbox.flush(self._farm)

    def _repeat(self, task: Callable[[], None]) -> None:
        failing = False
        while not self.stopping.is_set():
            try:
                task()
                failing = False
            except Exception as error:
                if not failing:
                    _log.warning("%s", error, exc_info=not isinstance(error, ClfarmError))
                failing = True
            self.stopping.wait(self._round_seconds)
