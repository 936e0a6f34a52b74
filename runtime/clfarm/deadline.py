"""A limit on the time that a request may take, whichever part of it hangs."""

import contextlib
import math
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# A transfer that is slower than this only keeps its connection alive.
_LEAST_BYTES_PER_SECOND = 128 * 2**10
_TICK_SECONDS = 0.2
_OVERLOADED_THREADS_PER_CORE = 6
_MOST_OVERLOAD_SECONDS = 30.0
# The requests of all those threads are still queued at the server when the overload ends.
_BACKLOG_SECONDS = 3.0
# Only Linux has it.
LOAD_FILE = "/proc/loadavg"


class Deadline:
    def __init__(self, seconds: float, *, renewable: bool = False) -> None:
        """With `renewable`, it limits each silence, and a transfer that moves may take longer.

        A silence then also starts again while this machine is overloaded, or after this process
        was held up. The reply may only be waiting for a core, and a compile would add to the load.
        """
        self.seconds, self._renewable = seconds, renewable
        self._start = self._looked = time.monotonic()
        self._expired = False
        self._end = self._earned = self._start + seconds

    def progress(self, size: int) -> None:
        """So many more bytes have come. Raises `TimeoutError` once nobody waits for them."""
        if self._expired:
            raise TimeoutError
        if self._renewable:
            self._earned += size / _LEAST_BYTES_PER_SECOND
            self._end = min(self._earned, time.monotonic() + self.seconds)

    def run(self, work: Callable[[], T]) -> T:
        """Raises `TimeoutError`. It takes a thread, as no socket's timeout covers a name lookup."""
        ended: queue.SimpleQueue[tuple[T] | BaseException] = queue.SimpleQueue()

        def attempt() -> None:
            try:
                ended.put((work(),))
            except BaseException as error:
                ended.put(error)

        threading.Thread(target=attempt, name="clfarm request", daemon=True).start()
        while (left := self._left()) > 0 or not ended.empty():
            with contextlib.suppress(queue.Empty):
                outcome = ended.get(timeout=max(min(left, _TICK_SECONDS), 0))
                break
        else:
            self._expired = True
            raise TimeoutError
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome[0]

    def _left(self) -> float:
        now = time.monotonic()
        late, self._looked = now - self._looked > 2 * _TICK_SECONDS, now
        may_renew = self._renewable and _TICK_SECONDS < now - self._start < _MOST_OVERLOAD_SECONDS
        if may_renew and (_overload.is_recent() or late):
            self._end = now + self.seconds
            self._earned = max(self._earned, self._end)
        return self._end - now


class _Overload:
    def __init__(self) -> None:
        self._last = -math.inf

    def is_recent(self) -> bool:
        """The load averages are a minute late, so this counts the threads that want a core now."""
        with contextlib.suppress(OSError, ValueError, IndexError), open(LOAD_FILE, "rb") as file:
            runnable = int(file.read().split()[3].partition(b"/")[0])
            if runnable > _OVERLOADED_THREADS_PER_CORE * (os.cpu_count() or 1):
                self._last = time.monotonic()
        return time.monotonic() - self._last < _BACKLOG_SECONDS


_overload = _Overload()
