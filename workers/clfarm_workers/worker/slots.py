"""A machine's `--jobs`, shared by the processes of all its devices through locked files.

The kernel frees a dead process's locks, so neither a slot nor a place in line can leak.
"""

import contextlib
import enum
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from clfarm.files import FileLock
from clfarm_workers.sandbox.interface import Abandoned

_POLL_SECONDS = 0.01
_RANK_SECONDS = 0.2
# The folder and number of each slot that this process holds. It need not try to lock those files.
_held_here: set[tuple[Path, int]] = set()


class Rank(enum.IntEnum):
    """Slots go to the lowest rank, and within it to whoever has waited longest."""

    BEGUN = 0
    INTERACTIVE = 1
    NIGHTLY = 2


class Slot:
    """The right to run one build."""

    def __init__(self, folder: Path, count: int, stop: threading.Event) -> None:
        self._folder, self._count, self._stop = folder, count, stop
        self._held: dict[int, FileLock] = {}
        self._resizing = threading.Lock()

    def take(self, rank: Callable[[], Rank | None], count: int = 1) -> bool:
        """Wait in line. `rank` is asked again now and then; None from it ends the wait."""
        arrival = f"{time.monotonic_ns():020}-{threading.get_native_id()}"
        current = rank()
        while current is not None:
            with _place_in_line(self._folder / "line", f"{current}-{arrival}") as is_first:
                standing = current
                while current == standing:
                    if self._gather(count, is_first):
                        return True
                    current = rank()
        self.give_back()
        return False

    def give_back(self) -> None:
        self._keep_only(0)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Wait for a slot unless we have one, and give it back afterwards."""
        if not self._held:
            self.take(lambda: Rank.BEGUN)
        try:
            yield
        finally:
            self.give_back()

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Wait for the other builds to end, and let none start."""
        if len(self._held) == self._count:
            yield
            return
        self.take(lambda: Rank.BEGUN, self._count)
        try:
            yield
        finally:
            self._keep_only(1)

    def resize(self, count: int) -> int:
        """Hold up to so many slots, but only one while another build waits. Returns how many."""
        if count > 1 and any(map(_waits, (self._folder / "line").glob("[!~]*"))):
            count = 1
        with self._resizing:
            self._keep_only(count)
            self._take_free(count)
        return len(self._held)

    def others(self) -> int:
        """How many slots other builds hold now."""
        taken = 0
        with self._resizing:
            for number in range(self._count):
                if file := self._try(number):
                    file.close()
                else:
                    taken += 1
            return max(taken - len(self._held), 0)

    def _gather(self, count: int, is_first: Callable[[], bool]) -> bool:
        """Try for a moment to hold so many slots."""
        deadline = time.monotonic() + _RANK_SECONDS
        while time.monotonic() < deadline:
            if is_first():
                self._take_free(count)
            else:
                # Two that each kept some slots while they waited for all would wait for ever.
                self.give_back()
            if len(self._held) == count:
                return True
            if self._stop.wait(_POLL_SECONDS):
                self.give_back()
                raise Abandoned()
        return False

    def _take_free(self, count: int) -> None:
        for number in range(self._count):
            if len(self._held) < count and (file := self._try(number)):
                self._held[number] = file
                _held_here.add((self._folder, number))

    def _try(self, number: int) -> FileLock | None:
        if (self._folder, number) not in _held_here:
            with contextlib.suppress(BlockingIOError):
                return FileLock(self._folder / f"slot-{number}", wait=False)
        return None

    def _keep_only(self, count: int) -> None:
        while len(self._held) > count:
            number, file = self._held.popitem()
            _held_here.discard((self._folder, number))
            file.close()


@contextlib.contextmanager
def _place_in_line(line: Path, name: str) -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether nobody who lives has a name that sorts earlier."""
    line.mkdir(exist_ok=True)
    # A tilde sorts last, so nobody takes the file for a dead process's before it is locked.
    with FileLock(place := line / f"~{name}"):
        os.rename(place, line / name)
        try:
            yield lambda: not any(_waits(line / n) for n in os.listdir(line) if n < name)
        finally:
            (line / name).unlink(missing_ok=True)


def _waits(place: Path) -> bool:
    try:
        with FileLock(place, shared=True, wait=False, create=False):
            place.unlink()
    except BlockingIOError:
        return True
    # Windows denies a file that has been removed, until its last handle is closed.
    except (FileNotFoundError, PermissionError):
        pass
    return False
