"""Fetching many files at once, within a bound on memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from clfarm.binaries.release.release_index import IndexEntry

# A binary is checked in memory, where it lies about four times over. A larger one goes alone.
_MOST_BYTES = 16 * 2**20


def fetch_all(
    fetch: Callable[[IndexEntry], None],
    entries: Sequence[IndexEntry],
    parallel: int,
    abandon: Callable[[], None],
) -> None:
    """The first error, or Ctrl-C, starts nothing more and abandons what is under way."""
    queue, turn, room = sorted(entries, key=_weight), threading.Condition(), _MOST_BYTES

    def drain() -> None:
        nonlocal room
        while True:
            with turn:
                while queue and _weight(queue[-1]) > room:
                    turn.wait()
                if not queue:
                    return
                room -= _weight(entry := queue.pop())
            fetch(entry)
            with turn:
                room += _weight(entry)
                turn.notify_all()

    with ThreadPoolExecutor(parallel) as pool:
        try:
            running = [pool.submit(drain) for _ in range(min(parallel, len(entries)))]
            for lane in wait(running, return_when=FIRST_EXCEPTION).done:
                lane.result()
        except BaseException:
            with turn:
                queue.clear()
                turn.notify_all()
            abandon()
            raise


def _weight(entry: IndexEntry) -> int:
    return min(entry.file.unpacked_size, _MOST_BYTES) if entry.file else 0
