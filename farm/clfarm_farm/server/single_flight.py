"""One piece of work for all the requests that want it at the same time."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class SingleFlight:
    """For the event loop's thread only."""

    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Future[Any]] = {}

    @property
    def idle(self) -> bool:
        return not self._running

    async def share(self, name: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        return await asyncio.shield(self.start(name, work))

    def start(self, name: Hashable, work: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        if name not in self._running:
            self._running[name] = asyncio.ensure_future(work())
            self._running[name].add_done_callback(lambda task: self._end(name, task))
        return self._running[name]

    def _end(self, name: Hashable, task: asyncio.Future[Any]) -> None:
        del self._running[name]
        # Or asyncio would log an error that no request stayed to hear of.
        if not task.cancelled():
            task.exception()
