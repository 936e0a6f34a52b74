"""The processes that serve this machine's stations, one each."""

from __future__ import annotations

import contextlib
import logging
import math
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from clfarm.errors import FarmError
from clfarm.farm.connection import Farm
from clfarm.farm.fleet import PRESENT_SECONDS, Worker
from clfarm_workers.post import DRIVER_CHANGED, Post

_log = logging.getLogger("clfarm")

_STOP_SECONDS = 10.0
_STEADY_SECONDS = 7.0
# Counted in ticks, so that a machine that was frozen as a whole is not taken for stuck.
_MOST_SILENT_TICKS = 30


class _Hand:
    """One station's process, and how the farm knows it."""

    def __init__(self, farm: Farm, post: Post, worker: Worker) -> None:
        self._farm, self.post, self.worker = farm, post, worker
        self._last_death = -math.inf
        self._silent_ticks = 0
        self.process = self._start()
        _log.info("serving %s (%s)", post.station.device.title, worker.queue[:8])

    @property
    def saw_change(self) -> bool:
        return self.process.poll() == DRIVER_CHANGED

    @property
    def serving(self) -> bool:
        """One that cannot build must show as away, or submissions would wait for it for ever."""
        steady = time.monotonic() - self._last_death > _STEADY_SECONDS
        return steady and self.process.poll() is None and not self.post.resting.exists()

    def revive(self) -> None:
        self._kill_if_stuck()
        if (status := self.process.poll()) not in (None, DRIVER_CHANGED):
            title = self.post.station.device.title
            _log.warning("the process for %s ended (%s); restarting it", title, status)
            self.process = self._start()
            self._last_death = time.monotonic()

    def _kill_if_stuck(self) -> None:
        try:
            self.post.pulse.unlink()
            self._silent_ticks = 0
        except FileNotFoundError:
            self._silent_ticks += 1
        if self._silent_ticks > _MOST_SILENT_TICKS:
            _log.warning("the process for %s is stuck", self.post.station.device.title)
            self._silent_ticks = 0
            self.process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        path = Path(self.post.folder, f"{self.worker.queue}.json")
        path.write_bytes(msgspec.json.encode(self.post))
        environment = self._farm.address.environment()
        # A worker has no use for the key, and what it does not hold cannot be taken from it.
        environment.pop("CLFARM_SIGNING_KEY", None)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "clfarm_workers", "serve", path],
            env=environment,
            stdin=subprocess.DEVNULL,
        )


class Crew:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._hands: list[_Hand] = []
        self._retire_after: float | None = None
        self._failing = False

    @property
    def saw_change(self) -> bool:
        return any(hand.saw_change for hand in self._hands)

    def assign(self, posts: Sequence[tuple[Post, Worker]]) -> None:
        """Serve these from now on. Where nothing has changed, the builds go on undisturbed."""
        self._dismiss([h for h in self._hands if h.saw_change or (h.post, h.worker) not in posts])
        kept = [hand.post for hand in self._hands]
        self._hands += [_Hand(self._farm, *pair) for pair in posts if pair[0] not in kept]
        # A killed predecessor on this host counts as present for so long.
        self._retire_after = time.monotonic() + PRESENT_SECONDS

    def tick(self) -> None:
        for hand in self._hands:
            hand.revive()
        fleet = self._farm.fleet
        try:
            if self._hands and self._retire_after:
                devices = [hand.post.station.device for hand in self._hands]
                fleet.retire_replaced(self._hands[0].worker.host, devices)
                if time.monotonic() > self._retire_after:
                    self._retire_after = None
            fleet.announce([(h.post.station.device, h.worker) for h in self._hands if h.serving])
            self._failing = False
        except FarmError as error:
            if not self._failing:
                _log.warning("%s", error)
            self._failing = True

    def close(self) -> None:
        self._dismiss(self._hands)

    def _dismiss(self, hands: list[_Hand]) -> None:
        self._hands = [hand for hand in self._hands if hand not in hands]
        for hand in hands:
            hand.process.terminate()
        with contextlib.suppress(FarmError):
            self._farm.fleet.leave([hand.worker for hand in hands])
        deadline = time.monotonic() + _STOP_SECONDS
        for hand in hands:
            with contextlib.suppress(subprocess.TimeoutExpired):
                hand.process.wait(max(deadline - time.monotonic(), 0))
            hand.process.kill()
            hand.process.wait()
