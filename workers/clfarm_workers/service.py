"""Serving one queue: what the Celery task does, and the upkeep that goes on beside it."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from clfarm.errors import ClfarmError
from clfarm.farm import broker, outbox
from clfarm.farm.connection import Farm
from clfarm.farm.jobs import Lease
from clfarm_workers.attempt import Attempt
from clfarm_workers.builder import Builder, DriverChanged
from clfarm_workers.child.nursery import Abandoned, Nursery, WorkerFault
from clfarm_workers.post import Post
from clfarm_workers.slots import Rank, Slot

_log = logging.getLogger("clfarm")

_LONGEST_REST_SECONDS = 300.0


class Service:
    def __init__(self, farm: Farm, post: Post, nursery: Nursery) -> None:
        self._farm, self._post = farm, post
        self._queue = post.station.device.queue
        self._builder = Builder(nursery, post.station, Path(post.folder), post.memory)
        self._round_seconds = min(post.lease_seconds / 7.5, 2.0)
        self._claimers: set[threading.Event] = set()
        # One thread of each device waits for a slot, so the devices take turns.
        self._in_line = threading.Lock()
        self._described = False
        self._rest_seconds = 0.0
        self._rest_until: float | None = None
        self.stopping = threading.Event()
        self.driver_changed = False
        post.resting.unlink(missing_ok=True)

    def drain(self) -> None:
        """Claim and build until the queue has nothing for us."""
        try:
            while self._serve_one():
                self._rest_seconds = 0.0
        except Abandoned:
            pass
        except DriverChanged:
            self.driver_changed = True
            self.stop()
        except WorkerFault:
            self._rest()
        except ClfarmError as error:
            _log.warning("%s", error)

    def stop(self) -> None:
        """Kill the running compiles, which hands their jobs back."""
        self.stopping.set()
        for stop in list(self._claimers):
            stop.set()

    def keep_up(self) -> None:
        """Until stopped. Each chore has a thread, so that a server that hangs delays no other."""
        for chore in (self._tend_bucket, self._post.pulse.touch):
            threading.Thread(target=self._repeat, args=(chore,), daemon=True).start()
        self._repeat(self._tend_queue)

    def _serve_one(self) -> bool:
        post, stop = self._post, threading.Event()
        slot = Slot(Path(post.folder), post.slots, stop)
        self._claimers.add(stop)
        try:
            if lease := self._claim(slot):
                Attempt(self._farm, post, self._builder, lease, slot, stop).run()
            return lease is not None
        finally:
            slot.give_back()
            self._claimers.discard(stop)

    def _claim(self, slot: Slot) -> Lease | None:
        """The slot comes first, so that no job waits here while another machine is idle."""
        with self._in_line:
            if not slot.take(self._rank):
                return None
            return self._farm.jobs.claim(self._queue, self._post.worker, self._post.lease_seconds)

    def _rank(self) -> Rank | None:
        if self.stopping.is_set() or self._rest_until:
            return None
        interactive, nightly = self._farm.jobs.backlog(self._queue)
        return Rank.INTERACTIVE if interactive else Rank.NIGHTLY if nightly else None

    def _rest(self) -> None:
        """A broken machine fails fast, and would use up the attempts of a whole queue."""
        doubled = max(2 * self._rest_seconds, 2 * self._round_seconds)
        self._rest_seconds = min(doubled, _LONGEST_REST_SECONDS)
        self._rest_until = time.monotonic() + self._rest_seconds
        _log.warning("taking no job for %.0f s, or until S3 answers", self._rest_seconds)
        self._post.resting.touch()

    def _tend_queue(self) -> None:
        """Take jobs back from dead workers, and make up for lost messages."""
        farm = self._farm
        farm.jobs.reap(self._post.lease_seconds)
        idle = 0 if self._rest_until else self._post.threads - len(self._claimers)
        wanted = min(farm.jobs.queued(self._queue), idle)
        if wanted > 0 and not farm.redis.call("LLEN", broker.celery_queue(self._queue)):
            broker.wake(farm.address.redis_url, {self._queue: wanted})

    def _tend_bucket(self) -> None:
        rested = self._rest_until is not None and time.monotonic() > self._rest_until
        if rested or not self._described:
            self._farm.store.put_device(self._post.station.device)
            self._described = True
        if rested:
            self._post.resting.unlink(missing_ok=True)
            self._rest_until = None
        if outbox.take_turn(self._farm, self._round_seconds / 2):
            outbox.flush(self._farm)

    def _repeat(self, chore: Callable[[], None]) -> None:
        failing = False
        while not self.stopping.is_set():
            try:
                chore()
                failing = False
            except Exception as error:
                if not failing:
                    _log.warning("%s", error, exc_info=not isinstance(error, ClfarmError))
                failing = True
            self.stopping.wait(self._round_seconds)
