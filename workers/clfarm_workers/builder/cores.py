"""The cores of one build: all of them while a CPU device is timed, and idle ones for finishing.

A child writes how many cores it could use into a file, and its worker answers in another.
"""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from clfarm.files import write_atomically
from clfarm_workers.sandbox.interface import read_left

_WANTED, _GRANTED = "cores-wanted", "cores-granted"
_POLL_SECONDS = 0.02


class Cores(Protocol):
    def alone(self) -> contextlib.AbstractContextManager[object]:
        """Wait for the machine's other builds to end, and let none start."""

    def resize(self, count: int) -> int:
        """Hold as many of so many cores as no other build wants. Returns how many that is."""


class OneCore:
    """For a build outside a worker, which knows nothing of other builds."""

    def alone(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def resize(self, count: int) -> int:
        return 1


ONE_CORE = OneCore()


def ask(folder: Path, count: int) -> int:
    """In a child: ask for so many cores. Returns how many it may use now."""
    if _number(folder / _WANTED) != count:
        write_atomically(folder / _WANTED, b"%d" % count)
    return _number(folder / _GRANTED)


@contextlib.contextmanager
def answering(folder: Path, cores: Cores) -> Iterator[threading.Event]:
    """Answer the child in this folder. The event is set once it has had more than one core."""
    ended, several = threading.Event(), threading.Event()

    def answer() -> None:
        granted = 1
        while not ended.wait(_POLL_SECONDS):
            # On a full disk the child goes on with what it has.
            with contextlib.suppress(OSError):
                if (count := cores.resize(_number(folder / _WANTED))) != granted:
                    several.set()
                    write_atomically(folder / _GRANTED, b"%d" % count)
                    granted = count

    (thread := threading.Thread(target=answer, daemon=True)).start()
    try:
        yield several
    finally:
        ended.set()
        thread.join()
        cores.resize(1)


def _number(path: Path) -> int:
    text = read_left(path, 9)
    return max(int(text), 1) if text.isdigit() else 1
