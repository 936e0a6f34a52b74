"""What a worker asks of a sandbox, and what comes back."""

import os
import stat
import sys
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import msgspec

from clfarm.errors import ClfarmError
from clfarm_workers.sandbox.messages import REPORT, ChildReport, ExitStatus, Order

_MOST_REPORT_BYTES = 16 * 2**20
# Each system has only some of these.
_READ_FLAGS = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class WorkerFault(ClfarmError):
    """The machine failed, not the program, so the job is worth another attempt."""


class Abandoned(ClfarmError):
    """The build was stopped, since nobody wants its result from this worker any more."""

    def __init__(self) -> None:
        super().__init__("the build was stopped")


class Outcome(NamedTuple):
    exit: ExitStatus
    report: ChildReport
    folder: Path

    @classmethod
    def of(cls, order: Order, ended: ExitStatus) -> Self:
        """Once the child has ended."""
        folder = Path(order.folder)
        try:
            data = read_left(folder / REPORT, _MOST_REPORT_BYTES)
            return cls(ended, msgspec.json.decode(data, type=ChildReport), folder)
        except msgspec.DecodeError:
            return cls(ended, ChildReport(), folder)

    def read(self, name: str, most: int) -> bytes:
        return read_left(self.folder / name, most)


class Sandbox(Protocol):
    def start(self) -> object:
        """Get ready. `run` does so too; doing it early hides the time."""

    def run(self, order: Order, stop: threading.Event) -> Outcome:
        """Wait for a child. Any thread may. Setting `stop` ends its tree and raises `Abandoned`."""

    def close(self) -> None: ...


def python_environment(environ: Mapping[str, str], inherited: Iterable[str]) -> dict[str, str]:
    """For the Python that runs a task, before its order adds a driver's variables."""
    return {name: environ[name] for name in inherited if name in environ} | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "PYTHONUTF8": "1",
        "PYOPENCL_NO_CACHE": "1",
        # Landlock holds only the threads that start after it.
        "OPENBLAS_NUM_THREADS": "1",
    }


def read_left(path: Path, most: int) -> bytes:
    """Up to `most` bytes of a file that a child left, if it is a plain file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | _READ_FLAGS)
    except OSError:
        return b""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        return b""
    with open(descriptor, "rb") as file:
        return file.read(min(most, status.st_size))
