"""Doing in one trip what several threads are waiting to have done."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Batcher(Generic[K, V]):
    """One trip at a time, which takes all who arrived during the last. Nobody waits for company."""

    def __init__(self) -> None:
        self._lock, self._road = threading.Lock(), threading.Lock()
        self._waiting: list[K] = []
        self._arrived: dict[K, V] = {}

    def ride(self, rider: K, trip: Callable[[Sequence[K]], dict[K, V]]) -> V | None:
        """The rider's result, or None if the trip that took it gave none or raised elsewhere."""
        with self._lock:
            self._waiting.append(rider)
        with self._road:
            with self._lock:
                riders = self._waiting if rider in self._waiting else []
                if riders:
                    self._waiting = []
            if riders:
                self._arrived |= trip(riders)
            return self._arrived.pop(rider, None)
