"""The one lock in Redis. It lasts for as long as its holder lives, and a little longer."""

import contextlib
import os
import threading
from typing import Self

from redis.exceptions import LockError

from clfarm.errors import FarmError
from clfarm_farm.backend.database import Database, key


class RedisLock:
    """`with` waits for it. If Redis loses it, it is taken again unless another has it."""

    def __init__(self, database: Database, *name: str, seconds: float = 30) -> None:
        self._database, self._seconds, self._token = database, seconds, os.urandom(8).hex()
        self._lock = database.lock(key(*name), timeout=seconds, sleep=0.05, thread_local=False)
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew_until_released, daemon=True)

    def acquire(self, *, wait: bool) -> bool:
        if held := bool(self._lock.acquire(blocking=wait, token=self._token)):
            self._renewer.start()
        return held

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with contextlib.suppress(FarmError, LockError):
            self._lock.release()

    def __enter__(self) -> Self:
        self.acquire(wait=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def _renew_until_released(self) -> None:
        while not self._released.wait(self._seconds / 15):
            with contextlib.suppress(FarmError, LockError):
                self._renew()

    def _renew(self) -> None:
        try:
            self._lock.reacquire()
        except LockError:
            self._lock.acquire(blocking=False, token=self._token)
