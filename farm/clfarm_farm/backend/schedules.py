"""The farm's schedules: recorded in S3, and mirrored in Redis, where schedulers look."""

from collections.abc import Callable

from clfarm.errors import DamagedError, InputError
from clfarm.hashing import sha256
from clfarm.records import R, Record, decode
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.backend.redis_lock import RedisLock

_MIRROR = key("schedules")


class Schedules:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm

    def names(self) -> list[str]:
        return sorted(self._farm.redis.call("HKEYS", _MIRROR))

    def find(self, kind: type[R], name: str) -> R:
        record = self._farm.redis.call("HGET", _MIRROR, name)
        if record is None:
            known = ", ".join(self.names()) or "none"
            raise InputError(
                f"there is no schedule {name} (the farm has: {known})",
                "make one with clfarm nightly add",
            )
        return decode(kind, record, f"schedule {name}")

    def put(self, name: str, schedule: Record) -> None:
        self._farm.store.bucket.put(f"schedules/{name}.json", schedule.encode())
        self._farm.redis.call("HSET", _MIRROR, name, schedule.encode())

    def remove(self, name: str) -> bool:
        """Whether there was one."""
        self._farm.store.bucket.delete(f"schedules/{name}.json")
        return bool(self._farm.redis.call("HDEL", _MIRROR, name))

    def restore(self, on_damaged: Callable[[str], None]) -> int:
        """Copy the bucket's schedules to the mirror, and return how many."""
        from clfarm_farm.backend.stored_objects import list_kind

        store, restored = self._farm.store, 0
        for stored in list_kind(store, "schedules"):
            try:
                if (data := store.bucket.get(stored.key)) is not None:
                    decode(Record, data, stored.key)
                    self._farm.redis.call("HSET", _MIRROR, stored.name, data)
                    restored += 1
            except DamagedError:
                on_damaged(stored.key)
        return restored

    def lock(self, name: str) -> RedisLock:
        """The sole right to work on a schedule."""
        return RedisLock(self._farm.redis, "night", name)

    def last_checked(self, name: str) -> str | None:
        """The state in which a scheduler last found nothing more to do for it."""
        return self._farm.redis.call("GET", key("attended", name))  # type: ignore[no-any-return]

    def mark_checked(self, name: str, state: str, seconds: int) -> None:
        self._farm.redis.call("SET", key("attended", name), state, "EX", seconds)

    def request_check(self, name: str) -> None:
        self._farm.redis.call("DEL", key("attended", name))

    def should_log(self, text: str, seconds: int) -> bool:
        """True once for a message, among all schedulers, in so many seconds."""
        told = key("told", sha256(text.encode())[:32])
        return bool(self._farm.redis.call("SET", told, 1, "NX", "EX", seconds))
