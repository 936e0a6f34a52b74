"""Fetching many files at once, within a bound on memory."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from clfarm.binaries.binary_source import Item

# A binary is checked in memory, where it lies about four times over. A larger one goes alone.
_MOST_BYTES = 16 * 2**20


def fetch_all(
    fetch: Callable[[Item], None], items: Sequence[Item], parallel: int, abandon: Callable[[], None]
) -> None:
    """The largest go first. An error, or Ctrl-C, starts no more and abandons what is under way."""
    queue = sorted(items, key=_weight, reverse=True)[::-1]
    changed, room = threading.Condition(), _MOST_BYTES

    def drain() -> None:
        nonlocal room
        while True:
            with changed:
                while queue and _weight(queue[-1]) > room:
                    changed.wait()
                if not queue:
                    return
                room -= _weight(item := queue.pop())
            fetch(item)
            with changed:
                room += _weight(item)
                changed.notify_all()

    with ThreadPoolExecutor(parallel) as pool:
        try:
            running = [pool.submit(drain) for _ in range(min(parallel, len(items)))]
            for thread in wait(running, return_when=FIRST_EXCEPTION).done:
                thread.result()
        except BaseException:
            with changed:
                queue.clear()
                changed.notify_all()
            abandon()
            raise


def _weight(item: Item) -> int:
    return min(item.size, _MOST_BYTES)
