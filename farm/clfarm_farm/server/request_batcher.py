"""One call of Redis for like requests that arrive together, as those of a job's ranks do."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class RequestBatcher:
    """For the event loop's thread only.

    A batch closes at the loop's next turn, before its work starts. So no request waits for others
    to come, and none gets an answer that is older than itself.
    """

    def __init__(self) -> None:
        self._open: dict[Hashable, tuple[list[Any], asyncio.Future[Sequence[Any]]]] = {}

    async def join(
        self, name: Hashable, item: Item, work: Callable[[list[Item]], Awaitable[Sequence[Outcome]]]
    ) -> Outcome:
        """`work` is given the items of all who joined under this name, and answers for each."""

        async def close() -> Sequence[Outcome]:
            return await work(self._open.pop(name)[0])

        if name not in self._open:
            self._open[name] = [], asyncio.ensure_future(close())
        items, outcomes = self._open[name]
        number = len(items)
        items.append(item)
        outcome: Outcome = (await asyncio.shield(outcomes))[number]
        return outcome
