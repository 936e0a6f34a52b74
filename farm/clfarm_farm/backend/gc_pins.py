"""Keeping gc away from what a submitter or a worker is about to rely on.

S3 has no conditional delete, so the two sides agree in Redis. A writer pins a hash before it
looks for the object, and until its job or build is recorded. The collector deletes only what it
has locked, and cannot lock what was pinned at any time during its pass.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Sequence
from typing import Self

from clfarm.errors import FarmError
from clfarm_farm.backend.database import Database, batches
from clfarm_farm.backend.redis_lock import RedisLock

# These matter only if the process dies.
_PIN_MS = 3_600_000
_LOCK_MS = 60_000


class GcPins(contextlib.AbstractContextManager["GcPins"]):
    def __init__(self, database: Database) -> None:
        self._database, self._token = database, os.urandom(8).hex()

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(FarmError):
            self._database.script("unpin", self._token)

    def add(self, hashes: Iterable[str]) -> None:
        """Pin blobs, sources, or programs with their builds. Waits out a deletion under way."""
        for batch in batches(list(set(hashes))):
            while not self._database.script("pin", self._token, _PIN_MS, *batch):
                time.sleep(0.05)


class GcLock(RedisLock):
    """The right to collect garbage or to reindex, which one process has at a time."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, "collector", seconds=_LOCK_MS / 1000)

    def __enter__(self) -> Self:
        if not self.acquire(wait=False):
            raise FarmError(
                "another gc or reindex is running",
                "try again when it has finished; if it was killed, wait a minute first",
            )
        self._database.script("collector", self._token, 0)
        return self

    def release(self) -> None:
        with contextlib.suppress(FarmError):
            self._database.script("collector", self._token, 0)
        super().release()

    def lock_unpinned(self, hashes: Sequence[str]) -> set[str]:
        """Returns those that nobody has pinned. Nobody can pin them until the next call."""
        locked = self._database.script("lock_unpinned", self._token, _LOCK_MS, *hashes)
        if locked is None:
            raise FarmError("gc lost its lock, because Redis was down or was wiped", "run it again")
        return set(locked)

    def _renew(self) -> None:
        """It is never taken again, since nothing noted the pins of the time between."""
        self._lock.reacquire()
        self._database.script("collector", self._token, _LOCK_MS)
