"""The binaries that were served last, so that a cluster's ranks cost S3 one request."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from clfarm.errors import LimitError
from clfarm_farm.server.single_flight import SingleFlight

_MOST_BYTES = 256 * 2**20
_BUSY_SECONDS = 0.2
Read = Callable[[], bytes]


class BlobCache:
    """By hash, so no entry can be stale. For the event loop's thread only."""

    def __init__(self, in_thread: Callable[[Read], Awaitable[bytes]]) -> None:
        self._in_thread, self._flights = in_thread, SingleFlight()
        self._blobs: OrderedDict[str, bytes] = OrderedDict()
        self._size = self._arrivals = 0
        self._queued: set[str] = set()

    async def get(self, digest: str, read: Read) -> bytes:
        """Raises `LimitError` if the read is waiting its turn while others succeed.

        An application would take that silence for a stall. The read goes on, for its return.
        """
        while digest not in self._blobs:
            arrivals = self._arrivals
            with contextlib.suppress(TimeoutError):
                reading = self._flights.share(digest, lambda: self._read(digest, read))
                return await asyncio.wait_for(reading, _BUSY_SECONDS)
            if digest in self._queued and self._arrivals > arrivals:
                raise LimitError("the server is busy with other binaries", "try again in a moment")
        self._blobs.move_to_end(digest)
        return self._blobs[digest]

    def read_ahead(self, digest: str, read: Read) -> None:
        """Only while no other read is under way, as this one may never be asked for."""
        if digest not in self._blobs and self._flights.idle:
            self._flights.start(digest, lambda: self._read(digest, read))

    async def _read(self, digest: str, read: Read) -> bytes:
        def start() -> bytes:
            self._queued.discard(digest)
            return read()

        self._queued.add(digest)
        data = await self._in_thread(start)
        self._arrivals += 1
        if digest not in self._blobs and len(data) <= _MOST_BYTES:
            self._blobs[digest] = data
            self._size += len(data)
            while self._size > _MOST_BYTES:
                self._size -= len(self._blobs.popitem(last=False)[1])
        return data
