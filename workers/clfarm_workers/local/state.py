"""What runs in the local farm. Every command reads this, so it imports nothing slow."""

import fcntl
import functools
import os
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from clfarm import settings
from clfarm.errors import DamagedError
from clfarm_farm.backend.address import Address
from clfarm_workers.local import state_files
from clfarm_workers.local.background_process import ProcessId
from clfarm_workers.local.lock import locked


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

    def control(self) -> AbstractContextManager[None]:
        return locked(self.path / "control.lock")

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
        os.utime(_hold(self._used))

    def last_use(self) -> int | None:
        """A number that changes with every use; None while a command still uses the farm."""
        with self._used.open("ab") as used:
            try:
                fcntl.flock(used, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return None
            return os.fstat(used.fileno()).st_mtime_ns


def _state(address: dict[str, Any], wish: dict[str, bool], processes: dict[str, Any]) -> State:
    identities = {name: ProcessId(*fields) for name, fields in processes.items()}
    return State(Address(**address), Mode(**wish), identities)


@functools.cache
def _hold(path: Path) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor
