"""What the requests of one server process share. It holds only caches and threads."""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.mismatches import Mismatches, read_mismatches
from clfarm_farm.backend.tokens import TokenRecord
from clfarm_farm.builds.submission import Submitter
from clfarm_farm.server.blob_cache import BlobCache
from clfarm_farm.server.device_table import DeviceTables
from clfarm_farm.server.request_batcher import Item, RequestBatcher
from clfarm_farm.server.single_flight import SingleFlight
from clfarm_farm.server.storage_probe import StorageProbe

T = TypeVar("T")


class ServerContext:
    def __init__(self, farm: Farm, most_request_bytes: int) -> None:
        self.farm, self.most_request_bytes = farm, most_request_bytes
        # Loading S3's client takes longer than an application waits for its first binary.
        self.storage = StorageProbe(farm.store)
        self._mismatches = lru_cache(1)(lambda second: read_mismatches(farm.redis))
        self.devices = DeviceTables(farm)
        self.blobs = BlobCache(self.run_download)
        self.flights = SingleFlight()
        self._batcher = RequestBatcher()
        self._pools = {
            name: ThreadPoolExecutor(threads, name)
            for name, threads in (("redis", 2), ("download", 8), ("other", 16))
        }

    def mismatches(self) -> Mismatches:
        """They are few, and are read at most once a second."""
        return self._mismatches(int(time.monotonic()))

    async def run_redis(self, work: Callable[[], T]) -> T:
        """For a few calls of Redis. It has threads of its own, which a slow S3 cannot hold up."""
        return await asyncio.get_running_loop().run_in_executor(self._pools["redis"], work)

    async def run_batched(
        self, name: Hashable, item: Item, work: Callable[[list[Item]], Sequence[T]]
    ) -> T:
        """As `run_redis`, but once for a batch of requests with this name; see `RequestBatcher`."""
        return await self._batcher.join(
            name, item, lambda items: self.run_redis(partial(work, items))
        )

    async def run_download(self, work: Callable[[], T]) -> T:
        """For a binary that an application waits for, which no submission may hold up."""
        return await asyncio.get_running_loop().run_in_executor(self._pools["download"], work)

    async def run_blocking(self, work: Callable[[], T]) -> T:
        """For anything else that blocks."""
        return await asyncio.get_running_loop().run_in_executor(self._pools["other"], work)


class Caller(NamedTuple):
    """A request whose token has been admitted."""

    server: ServerContext
    token: TokenRecord
    now: float
    """By Redis's clock."""

    @property
    def farm(self) -> Farm:
        return self.server.farm

    @property
    def submitter(self) -> Submitter:
        return Submitter(self.token.name, self.token.jobs)
