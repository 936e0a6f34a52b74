"""The farm's schedules: recorded in S3, and mirrored in Redis, where schedulers look."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from redis.exceptions import LockError, RedisError

from clfarm.errors import FarmError, InputError
from clfarm.records import decode
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.nightly.schedule import Schedule, check_name

_MIRROR = key("schedules")
_TURN_SECONDS = 30


class Schedules:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm

    def names(self) -> list[str]:
        return sorted(self._farm.redis.call("HKEYS", _MIRROR))

    def find(self, name: str) -> Schedule:
        record = self._farm.redis.call("HGET", _MIRROR, check_name(name))
        if record is None:
            known = ", ".join(self.names()) or "none"
            raise InputError(
                f"there is no schedule {name} (the farm has: {known})",
                "make one with clfarm nightly add",
            )
        return decode(Schedule, record, f"schedule {name}")

    def put(self, schedule: Schedule) -> None:
        self._farm.store.bucket.put(f"schedules/{schedule.name}.json", schedule.encode())
        self._farm.redis.call("HSET", _MIRROR, schedule.name, schedule.encode())

    def remove(self, name: str) -> bool:
        """Whether there was one."""
        self._farm.store.bucket.delete(f"schedules/{check_name(name)}.json")
        return bool(self._farm.redis.call("HDEL", _MIRROR, name))

    def attended(self, name: str) -> str | None:
        """The state in which a scheduler last found nothing more to do for it."""
        return self._farm.redis.call("GET", key("attended", name))  # type: ignore[no-any-return]

    def mark_attended(self, name: str, state: str, seconds: int) -> None:
        self._farm.redis.call("SET", key("attended", name), state, "EX", seconds)

    def ask_attention(self, name: str) -> None:
        self._farm.redis.call("DEL", key("attended", name))

    @contextlib.contextmanager
    def turn(self, name: str, on_wait: Callable[[], None] | None = None) -> Iterator[bool]:
        """The sole right to work on a schedule, which lapses if its holder dies.

        Yields whether it was had. With `on_wait` it is waited for.
        """
        database = self._farm.redis
        lock = database.lock(key("night", name), timeout=_TURN_SECONDS, thread_local=False)
        if not (held := lock.acquire(blocking=False)) and on_wait:
            on_wait()
            held = lock.acquire()
        if not held:
            yield False
            return
        ended = threading.Event()

        def renew() -> None:
            while not ended.wait(_TURN_SECONDS / 15):
                with contextlib.suppress(FarmError, RedisError):
                    try:
                        lock.reacquire()
                    except LockError:
                        # Redis was wiped, or away for long.
                        lock.acquire(blocking=False)

        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield True
        finally:
            ended.set()
            renewer.join()
            with contextlib.suppress(FarmError, LockError):
                lock.release()
