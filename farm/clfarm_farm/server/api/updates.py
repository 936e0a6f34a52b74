"""Waiting for a submission. A request that is held back has no thread."""

import asyncio
import contextlib
import time
from functools import lru_cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from clfarm_farm.backend import results
from clfarm_farm.backend.build_feed import (
    POLL_SECONDS,
    BuildUpdate,
    WorkerPresence,
    job_states,
    jobs_ended,
    read_update,
)
from clfarm_farm.backend.connection import Farm
from clfarm_farm.builds.ids import SubmissionId
from clfarm_farm.builds.submission import Entry
from clfarm_farm.remote.messages import UpdateQuery
from clfarm_farm.server.context import Caller, ServerContext
from clfarm_farm.server.routes import Routes

routes = Routes()
_TICK_SECONDS = 0.05
# So that reading a large submission's jobs takes at most a quarter of the time.
_PAUSE_PER_SECOND_READ = 3
# A submission never changes, and each of its waiters asks at least once a second.
_find_submission = lru_cache(128)(results.find_submission)


class _Poll(NamedTuple):
    changed: list[Entry]
    jobs_ended: int
    seconds: float


@routes.post("/submissions/{submission}/updates", "read", most_bytes=2**20)
async def await_update(caller: Caller, submission: SubmissionId, body: UpdateQuery) -> BuildUpdate:
    """The builds that are not as the query says, and the workers.

    A job of the submission that Redis has lost is queued again.
    """
    server, farm = caller.server, caller.farm
    until, read = time.monotonic() + POLL_SECONDS, partial(_read, farm, submission, body)
    poll = await server.run_blocking(read)
    if body.wait:
        while not poll.changed and time.monotonic() < until:
            await asyncio.sleep(_PAUSE_PER_SECOND_READ * poll.seconds)
            with contextlib.suppress(TimeoutError):
                # All waiters share one watch of the farm's count.
                watch = partial(_any_ending, server, poll.jobs_ended)
                ending = server.flights.share(("ending", poll.jobs_ended), watch)
                await asyncio.wait_for(ending, max(until - time.monotonic(), _TICK_SECONDS))
            poll = await server.run_blocking(read)

    def answer() -> BuildUpdate:
        update = read_update(farm, _find_submission(farm, submission), poll.changed, {})
        return replace(update, attendance=WorkerPresence.of(farm))

    return await server.run_blocking(answer)


def _read(farm: Farm, submission_id: str, query: UpdateQuery) -> _Poll:
    entries, running = _find_submission(farm, submission_id).entries, set(query.running)
    start, ended = time.monotonic(), jobs_ended(farm)
    # A reused build never had a job, so no query may have one queued for it.
    numbers = [n for n, entry in enumerate(entries) if query.is_pending(n) and not entry.cached]
    states = zip(numbers, job_states(farm, [entries[n].build for n in numbers]), strict=True)
    changed = [entries[n] for n, state in states if state != ("r" if n in running else "q")]
    return _Poll(changed, ended, min(time.monotonic() - start, POLL_SECONDS))


async def _any_ending(server: ServerContext, ended: int) -> None:
    for _ in range(int(POLL_SECONDS / _TICK_SECONDS)):
        await asyncio.sleep(_TICK_SECONDS)
        if await server.run_redis(partial(jobs_ended, server.farm)) != ended:
            return
