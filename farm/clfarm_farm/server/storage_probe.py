"""Whether S3 has stalled, which a slow upload alone does not show."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from clfarm.errors import OutageError
from clfarm_farm.backend.store import Store

_STALLED_SECONDS = 5.0


class StorageProbe:
    def __init__(self, store: Store) -> None:
        self._store, self._thread = store, ThreadPoolExecutor(1, "probe")
        self._latest: tuple[float, Future[object]] | None = None

    def start(self) -> Future[object]:
        """One small request, unless the last is still under way."""
        if not self._latest or self._latest[1].done():
            self._latest = time.monotonic(), self._thread.submit(self._store.device, "0" * 32)
        return self._latest[1]

    def check(self) -> None:
        latest = self._latest
        if latest and not latest[1].done() and time.monotonic() - latest[0] > _STALLED_SECONDS:
            raise OutageError("S3 has stalled", "check the S3 server")
