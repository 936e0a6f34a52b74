"""The programs that applications have asked for, so that one of many sends each."""

from collections.abc import Iterable, Sequence
from typing import Literal

from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.builds.submission import Entry

# After this long, another application is asked for the program.
_SENDING_MS = 10_000
# A program that crashes the compiler, or runs out of time, is not built again for every start.
RETRY_AFTER_SECONDS = 600
_LONGEST_JOB_SECONDS = 86400
_REPEAT_SECONDS = 60

OrderState = Literal["send", "building", "ended", "none"]


class Orders:
    def __init__(self, farm: Farm) -> None:
        self._redis = farm.redis

    def state(self, fingerprint_id: str, program_id: str, *, may_send: bool = False) -> OrderState:
        """Of those who may send it, only one at a time gets `send`."""
        limits = (_SENDING_MS * may_send, RETRY_AFTER_SECONDS * 1000)
        state: OrderState = self._redis.script("order", fingerprint_id, program_id, *limits)
        return state

    def first_to_send(self, shares: Sequence[str]) -> list[bool]:
        """For each job, whether nobody else has just sent the same, as a job's ranks all do."""
        pipeline = self._redis.pipeline(transaction=False)
        for share in shares:
            pipeline.set(key("sent", share), 1, nx=True, ex=_REPEAT_SECONDS)
        return list(map(bool, self._redis.gather(pipeline)))

    def queued(self, entries: Iterable[Entry]) -> None:
        """From now on the jobs themselves tell how far each program is."""
        pipeline = self._redis.pipeline(transaction=False)
        for entry in entries:
            name = key("ordered", entry.fingerprint, entry.program_id)
            pipeline.set(name, entry.build, ex=_LONGEST_JOB_SECONDS)
        self._redis.gather(pipeline)

    def not_queued(self, places: Iterable[tuple[str, str]], shares: Sequence[str]) -> None:
        """Let the next application try, and let none wait for these."""
        names = [key("ordered", *place) for place in places]
        self._redis.call("DEL", *names, *(key("sent", share) for share in shares))
