"""Serving one queue: what the Celery task does, and the upkeep that goes on beside it."""

from __future__ import annotations

import logging
import threading
from pathlib import Path

from clfarm.errors import ClfarmError
from clfarm.farm import broker, outbox
from clfarm.farm.connection import Farm
from clfarm_workers.attempt import Attempt
from clfarm_workers.builder import Builder, DriverChanged
from clfarm_workers.child.nursery import Abandoned, Nursery
from clfarm_workers.post import Post
from clfarm_workers.slots import Slot

_log = logging.getLogger("clfarm")


class Service:
    def __init__(self, farm: Farm, post: Post, nursery: Nursery) -> None:
        self._farm, self._post = farm, post
        self._queue = post.station.device.queue
        self._builder = Builder(nursery, post.station, Path(post.folder), post.memory)
        self._claimers: set[threading.Event] = set()
        self.stopping = threading.Event()
        self.driver_changed = False

    def drain(self) -> None:
        """Claim and build until the queue is empty."""
        try:
            while not self.stopping.is_set() and self._farm.jobs.queued(self._queue):
                self._claim()
        except Abandoned:
            pass
        except DriverChanged:
            self.driver_changed = True
            self.stop()
        except ClfarmError as error:
            _log.warning("%s", error)

    def stop(self) -> None:
        """Kill the running compiles, which hands their jobs back."""
        self.stopping.set()
        for stop in list(self._claimers):
            stop.set()

    def keep_up(self) -> None:
        """Until stopped: take jobs back from dead workers, and make up for lost messages."""
        farm, described, failing = self._farm, False, False
        while True:
            try:
                farm.jobs.reap(self._post.lease_seconds)
                self._top_up()
                if not described:
                    farm.store.put_device(self._post.station.device)
                    described = True
                outbox.flush(farm)
                failing = False
            except ClfarmError as error:
                if not failing:
                    _log.warning("%s", error)
                failing = True
            if self.stopping.wait(self._post.lease_seconds / 7.5):
                return

    def _claim(self) -> None:
        post, stop = self._post, threading.Event()
        self._claimers.add(stop)
        try:
            # The slot comes first, so that no job waits here while another machine is idle.
            slot = Slot(Path(post.folder), post.slots, stop)
            with slot.held():
                if self.stopping.is_set():
                    return
                if lease := self._farm.jobs.claim(self._queue, post.worker, post.lease_seconds):
                    Attempt(
                        self._farm,
                        self._builder,
                        lease,
                        slot,
                        stop,
                        post.worker,
                        post.lease_seconds,
                    ).run()
        finally:
            self._claimers.discard(stop)

    def _top_up(self) -> None:
        farm = self._farm
        wanted = min(farm.jobs.queued(self._queue), self._post.threads - len(self._claimers))
        if wanted > 0 and not farm.redis.call("LLEN", broker.celery_queue(self._queue)):
            broker.wake(farm.address.redis_url, {self._queue: wanted})
