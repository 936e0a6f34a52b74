"""Doing in one batch what several threads are waiting to have done."""

import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Batcher(Generic[K, V]):
    """One batch at a time, of all that came during the last. Nothing waits for a batch to fill."""

    def __init__(self) -> None:
        self._lock, self._running = threading.Lock(), threading.Lock()
        self._waiting: list[K] = []
        self._results: dict[K, V] = {}

    def submit(self, item: K, run: Callable[[Sequence[K]], dict[K, V]]) -> V | None:
        """The item's result, or None if its batch gave none or raised in another thread."""
        with self._lock:
            self._waiting.append(item)
        with self._running:
            with self._lock:
                batch = self._waiting if item in self._waiting else []
                if batch:
                    self._waiting = []
            if batch:
                self._results |= run(batch)
            return self._results.pop(item, None)
