"""One piece of work for all the requests that want it at the same time."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class SingleFlight:
    """For the event loop's thread only."""

    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Future[Any]] = {}

    async def share(self, name: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        if name not in self._running:
            self._running[name] = asyncio.ensure_future(work())
            self._running[name].add_done_callback(lambda task: self._end(name, task))
        result: T = await asyncio.shield(self._running[name])
        return result

    def _end(self, name: Hashable, task: asyncio.Future[Any]) -> None:
        del self._running[name]
        # Or asyncio would log an error that no request stayed to hear of.
        if not task.cancelled():
            task.exception()
