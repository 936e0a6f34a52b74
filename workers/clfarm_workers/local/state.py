"""What runs in the local farm. Every command reads this, so it imports nothing slow."""

import functools
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from clfarm import settings
from clfarm.errors import DamagedError
from clfarm.files import FileLock
from clfarm_farm.backend.address import Address
from clfarm_workers.local import state_files
from clfarm_workers.local.background_process import ProcessId


def idle_seconds() -> float:
    """How long a farm that was started on demand outlives its last use."""
    return settings.seconds("idle_seconds", 600.0)


@dataclass(frozen=True)
class Mode:
    """What the farm was asked to be."""

    stays: bool = False
    worker: bool = True


@dataclass(frozen=True)
class State:
    address: Address
    mode: Mode
    processes: dict[str, ProcessId]

    def whole(self) -> bool:
        """The scheduler comes and goes with the schedules, so no command waits for it."""
        return all(one.alive() for name, one in self.processes.items() if name != "scheduler")

    def stale(self) -> bool:
        """Nothing of it is left, as after a reboot."""
        return not any(one.alive() for one in self.processes.values())


class FarmFolder:
    """The local farm's folder. Whoever starts or stops a process in it holds `control()`."""

    def __init__(self) -> None:
        self.path = settings.home() / "farm"
        self._state = self.path / "state.json"
        self._used = self.path / "used"

    def make(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def control(self) -> FileLock:
        return FileLock(self.path / "control.lock")

    def read(self) -> State | None:
        try:
            state = state_files.load(self._state, _state)
        except DamagedError:
            return None
        return None if state is None or state.stale() else state

    def write(self, state: State) -> None:
        fields = asdict(state)
        fields["wish"] = fields.pop("mode")
        state_files.save(self._state, fields)

    def clear(self) -> None:
        self._state.unlink(missing_ok=True)

    def use(self) -> None:
        """Restart the idle time, and hold it off for as long as this process lives."""
        _lock_for_life(self._used)
        os.utime(self._used)

    def last_use(self) -> int | None:
        """A number that changes with every use; None while a command still uses the farm."""
        with suppress(BlockingIOError), FileLock(self._used, wait=False):
            return self._used.stat().st_mtime_ns
        return None


def _state(address: dict[str, Any], wish: dict[str, bool], processes: dict[str, Any]) -> State:
    identities = {name: ProcessId(*fields) for name, fields in processes.items()}
    return State(Address(**address), Mode(**wish), identities)


@functools.cache
def _lock_for_life(path: Path) -> FileLock:
    return FileLock(path, shared=True)
