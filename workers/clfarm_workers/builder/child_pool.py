"""The shared children of one device: lending an idle one, or else starting one."""

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from clfarm_workers.builder.shared_child import SharedChild
from clfarm_workers.sandbox.interface import Abandoned

_POLL_SECONDS = 0.1
_IDLE_SECONDS = 3.0
# For so long after a child could not make its context, every build starts its own.
_COOLDOWN_SECONDS = 60.0
# NVIDIA's driver makes contexts in turn. If all ask at once, all get theirs at the end.
_MOST_OPENING = 2
# When another child starts, as each context holds some of the card's memory.
_MOST_IDLE = 2


class _Idle(NamedTuple):
    key: Hashable
    child: SharedChild


class ChildPool:
    """A child is shared only by those who give the same key. They are served in order."""

    def __init__(self, most: int | None = None) -> None:
        """`most` is how many children of one key may be in use."""
        self._most, self._changed = most, threading.Condition()
        self._idle: list[_Idle] = []
        self._closing: list[SharedChild] = []
        self._waiting: dict[object, Hashable] = {}
        self._opening, self._in_use = Counter[Hashable](), Counter[Hashable]()
        self._failed = -math.inf

    @contextlib.contextmanager
    def child(
        self, key: Hashable, start: Callable[[], SharedChild], stop: threading.Event
    ) -> Iterator[SharedChild | None]:
        """None if a new child cannot make its context."""
        with self._changing():
            child = self._take(key, stop)
        try:
            if child is None:
                try:
                    if not self._cooling_down:
                        (child := start()).open(stop)
                        if not child.reusable:
                            self._failed = time.monotonic()
                finally:
                    with self._changing():
                        self._opening -= Counter([key])
            usable = child is not None and child.reusable
            if child:
                child.claim()
            yield child if usable else None
        finally:
            with self._changing():
                self._in_use -= Counter([key])
                if child and child.reusable:
                    self._idle.append(idle := _Idle(key, child))
                    timer = threading.Timer(_IDLE_SECONDS, self._expire, [idle])
                    timer.daemon = True
                    timer.start()
                elif child:
                    self._close(child)

    def close_idle(self) -> bool:
        """End every child that is not in use, and wait for that. Returns whether there was any."""
        with self._changed:
            for idle in list(self._idle):
                self._expire(idle)
            closing, self._closing = self._closing, []
        for child in closing:
            child.gone.wait()
        return bool(closing)

    def _take(self, key: Hashable, stop: threading.Event) -> SharedChild | None:
        """An idle child, or None once the caller may start one."""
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
        for oldest in self._idle[:-_MOST_IDLE]:
            self._expire(oldest)
        self._opening[key] += 1
        return None

    def _is_turn(self, ticket: object, key: Hashable) -> bool:
        first = next(one for one, wanted in self._waiting.items() if wanted == key)
        may_start = self._opening[key] < _MOST_OPENING and self._in_use[key] != self._most
        return first is ticket and (may_start or bool(self._idle_for(key)))

    def _idle_for(self, key: Hashable) -> _Idle | None:
        return next((idle for idle in reversed(self._idle) if idle.key == key), None)

    @property
    def _cooling_down(self) -> bool:
        return time.monotonic() < self._failed + _COOLDOWN_SECONDS

    def _expire(self, idle: _Idle) -> None:
        """Unless the child has been used since."""
        with self._changed:
            if any(one is idle for one in self._idle):
                self._idle.remove(idle)
                self._close(idle.child)

    def _close(self, child: SharedChild) -> None:
        child.close()
        self._closing = [one for one in (*self._closing, child) if not one.gone.is_set()]

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._changed:
            try:
                yield
            finally:
                self._changed.notify_all()
