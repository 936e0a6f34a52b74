"""A machine's `--jobs`, shared by the processes of all its devices through locked files.

The kernel frees a dead process's locks, so a slot cannot leak.
"""

from __future__ import annotations

import contextlib
import fcntl
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from clfarm_workers.child.nursery import Abandoned

_POLL_SECONDS = 0.01


class Slot:
    """The right to run one build."""

    def __init__(self, folder: Path, count: int, stop: threading.Event) -> None:
        self._folder, self._count, self._stop = folder, count, stop
        self._held: list[BinaryIO] = []

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Wait for a slot unless we have one. Leaving any such block gives it back."""
        if not self._held:
            self._take(1)
        try:
            yield
        finally:
            self.give_back()

    def give_back(self) -> None:
        self._keep_only(0)

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Wait for the other builds to end, and let none start."""
        if len(self._held) == self._count:
            yield
            return
        # Two that both waited while holding their own slots would wait for ever.
        self.give_back()
        self._take(self._count)
        try:
            yield
        finally:
            self._keep_only(1)

    def others(self) -> int:
        """How many other builds run now."""
        taken = 0
        for number in range(self._count):
            if file := self._try(number):
                file.close()
            else:
                taken += 1
        return max(taken - len(self._held), 0)

    def _take(self, count: int) -> None:
        # Only the holder of the turn looks for slots, so one busy device cannot starve another.
        with open(self._folder / "turn", "ab") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            while True:
                for number in range(self._count):
                    if len(self._held) < count and (file := self._try(number)):
                        self._held.append(file)
                if len(self._held) == count:
                    return
                if self._stop.wait(_POLL_SECONDS):
                    self.give_back()
                    raise Abandoned("the build was stopped")

    def _try(self, number: int) -> BinaryIO | None:
        file = open(self._folder / f"slot-{number}", "ab")  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def _keep_only(self, count: int) -> None:
        while len(self._held) > count:
            self._held.pop().close()
