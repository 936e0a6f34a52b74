"""The shared children of one device: lending an idle one, or else starting one."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from clfarm_workers.builder.shared_child import SharedChild
from clfarm_workers.sandbox.interface import Abandoned

_POLL_SECONDS = 0.1
_IDLE_SECONDS = 3.0
# NVIDIA's driver makes contexts in turn. If all ask at once, all get theirs at the end.
_MOST_OPENING = 2


class _Idle(NamedTuple):
    key: Hashable
    child: SharedChild
    since: float


class ChildPool:
    """A child is shared only by those who give the same key. They are served in order."""

    def __init__(self, most: int | None = None) -> None:
        """`most` is how many children of one key may be in use."""
        self._most, self._changed = most, threading.Condition()
        self._idle: list[_Idle] = []
        self._waiting: dict[object, Hashable] = {}
        self._opening, self._in_use = Counter[Hashable](), Counter[Hashable]()

    @contextlib.contextmanager
    def child(
        self, key: Hashable, start: Callable[[], SharedChild], stop: threading.Event
    ) -> Iterator[SharedChild | None]:
        """None if a new child cannot make its context."""
        child, opened = self._take(key, stop), True
        try:
            if child is None:
                try:
                    child = start()
                    opened = child.open(stop)
                finally:
                    with self._changing():
                        self._opening -= Counter([key])
            child.reusable = False
            yield child if opened else None
        finally:
            with self._changing():
                self._in_use -= Counter([key])
                if child and child.reusable:
                    self._idle.append(_Idle(key, child, time.monotonic()))
                    timer = threading.Timer(_IDLE_SECONDS, self._close_idle, [time.monotonic()])
                    timer.daemon = True
                    timer.start()
                elif child:
                    child.close()

    def _take(self, key: Hashable, stop: threading.Event) -> SharedChild | None:
        """An idle child, or None once the caller may start one."""
        with self._changing():
            self._waiting[ticket := object()] = key
            try:
                while not self._is_turn(ticket, key):
                    if stop.is_set():
                        raise Abandoned()
                    self._changed.wait(_POLL_SECONDS)
            finally:
                del self._waiting[ticket]
            self._in_use[key] += 1
            if idle := self._idle_for(key):
                self._idle.remove(idle)
                return idle.child
            # Each context holds some of the card's memory.
            self._close_idle(time.monotonic())
            self._opening[key] += 1
            return None

    def _is_turn(self, ticket: object, key: Hashable) -> bool:
        first = next(one for one, wanted in self._waiting.items() if wanted == key)
        may_start = self._opening[key] < _MOST_OPENING and self._in_use[key] != self._most
        return first is ticket and (may_start or bool(self._idle_for(key)))

    def _idle_for(self, key: Hashable) -> _Idle | None:
        return next((idle for idle in reversed(self._idle) if idle.key == key), None)

    def _close_idle(self, since: float) -> None:
        """End the children that were idle by then."""
        with self._changed:
            while self._idle and self._idle[0].since <= since:
                self._idle.pop(0).child.close()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._changed:
            try:
                yield
            finally:
                self._changed.notify_all()
