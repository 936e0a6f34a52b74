"""The processes that serve this machine's devices, one each."""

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
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.fleet import PRESENT_SECONDS, Worker
from clfarm_workers.sandbox.native import system
from clfarm_workers.worker.worker_config import DRIVER_CHANGED, WorkerConfig

_log = logging.getLogger("clfarm")

_STOP_SECONDS = 10.0
_STEADY_SECONDS = 7.0
# Counted in ticks, so that a machine that was frozen as a whole is not taken for stuck.
_MOST_SILENT_TICKS = 30


class _DeviceProcess:
    """One device's process, and how the farm knows it."""

    def __init__(self, farm: Farm, config: WorkerConfig, worker: Worker) -> None:
        self._farm, self.config, self.worker = farm, config, worker
        self._last_death = -math.inf
        self._silent_ticks = 0
        self.process = self._start()
        _log.info("serving %s (%s)", config.local.device.title, worker.queue[:8])

    @property
    def saw_change(self) -> bool:
        return self.process.poll() == DRIVER_CHANGED

    @property
    def serving(self) -> bool:
        """One that cannot build must show as away, or submissions would wait for it for ever."""
        steady = time.monotonic() - self._last_death > _STEADY_SECONDS
        return steady and self.process.poll() is None and not self.config.paused.exists()

    def restart_if_dead(self) -> None:
        self._kill_if_stuck()
        if (status := self.process.poll()) not in (None, DRIVER_CHANGED):
            title = self.config.local.device.title
            _log.warning("the process for %s ended (%s); restarting it", title, status)
            self.process = self._start()
            self._last_death = time.monotonic()

    def _kill_if_stuck(self) -> None:
        try:
            self.config.heartbeat.unlink()
            self._silent_ticks = 0
        except FileNotFoundError:
            self._silent_ticks += 1
        except PermissionError:
            # On Windows, the process has it open just now.
            self._silent_ticks = 0
        if self._silent_ticks > _MOST_SILENT_TICKS:
            _log.warning("the process for %s is stuck", self.config.local.device.title)
            self._silent_ticks = 0
            self.process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        path = Path(self.config.folder, f"{self.worker.queue}.json")
        self.config.stop_file.unlink(missing_ok=True)
        path.write_bytes(msgspec.json.encode(self.config))
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "clfarm_workers", "serve", path],
            env=self._farm.address.environment(),
            stdin=subprocess.DEVNULL,
        )


class DeviceWorkers:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._members: list[_DeviceProcess] = []
        self._retire_after: float | None = None
        self._failing = False

    @property
    def saw_change(self) -> bool:
        return any(member.saw_change for member in self._members)

    def assign(self, configs: Sequence[tuple[WorkerConfig, Worker]]) -> None:
        """Serve these from now on. Where nothing has changed, the builds go on undisturbed."""
        self._stop(
            [
                one
                for one in self._members
                if one.saw_change or (one.config, one.worker) not in configs
            ]
        )
        kept = [member.config for member in self._members]
        self._members += [
            _DeviceProcess(self._farm, *pair) for pair in configs if pair[0] not in kept
        ]
        # A killed predecessor on this host counts as present for so long.
        self._retire_after = time.monotonic() + PRESENT_SECONDS

    def tick(self) -> None:
        for member in self._members:
            member.restart_if_dead()
        fleet = self._farm.fleet
        try:
            if self._members and self._retire_after:
                devices = [member.config.local.device for member in self._members]
                fleet.retire_replaced(self._members[0].worker.host, devices)
                if time.monotonic() > self._retire_after:
                    self._retire_after = None
            fleet.announce(
                [(one.config.local.device, one.worker) for one in self._members if one.serving]
            )
            self._failing = False
        except FarmError as error:
            if not self._failing:
                _log.warning("%s", error)
            self._failing = True

    def close(self) -> None:
        self._stop(self._members)

    def _stop(self, members: list[_DeviceProcess]) -> None:
        self._members = [member for member in self._members if member not in members]
        for member in members:
            system.request_stop(member.process, member.config.stop_file)
        with contextlib.suppress(FarmError):
            self._farm.fleet.leave([member.worker for member in members])
        deadline = time.monotonic() + _STOP_SECONDS
        for member in members:
            with contextlib.suppress(subprocess.TimeoutExpired):
                member.process.wait(max(deadline - time.monotonic(), 0))
            member.process.kill()
            member.process.wait()
