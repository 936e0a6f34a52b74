"""A limit on the time that a request may take, whichever part of it hangs."""

import queue
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# A transfer that is slower than this only keeps its connection alive.
_LEAST_BYTES_PER_SECOND = 128 * 2**10


class Deadline:
    def __init__(self, seconds: float, *, renewable: bool = False) -> None:
        """With `renewable`, it limits each silence, and a transfer that moves may take longer."""
        self.seconds, self._renewable = seconds, renewable
        self._end = self._earned = time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(self._end - time.monotonic(), 0.0)

    def progress(self, size: int) -> None:
        """So many more bytes have come. Raises `TimeoutError` once nobody waits for them."""
        if not self.remaining:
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
        while True:
            try:
                outcome = ended.get(timeout=self.remaining)
            except queue.Empty:
                if not self.remaining:
                    raise TimeoutError from None
            else:
                if isinstance(outcome, BaseException):
                    raise outcome
                return outcome[0]
