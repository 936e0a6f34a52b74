"""A token's limit on the jobs that it has queued or running."""

import contextlib
from collections.abc import Iterator, Sequence

from clfarm.errors import FarmError, LimitError
from clfarm_farm.backend.database import Database, batches, key
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.submission import Submitter

# This matters only if the process dies.
_RESERVATION_MS = 300_000


@contextlib.contextmanager
def reserved(
    database: Database, submitter: Submitter | None, submission_id: str, jobs: Sequence[Job]
) -> Iterator[None]:
    """Count the jobs as the token's while they are uploaded and queued, or raise `LimitError`.

    Work that the token has already asked for counts once, however many submissions want it.
    """
    if submitter is None or not jobs:
        yield
        return
    name, most = submitter
    shares = list({job.share for job in jobs})
    if len(shares) > most:
        raise LimitError(
            f"token {name} may have {most} jobs queued or running,"
            f" and this submission alone needs {len(shares)}",
            "submit fewer programs or devices at a time, or ask for a token with a higher limit",
        )
    if over := database.script("reserve", name, most, submission_id, _RESERVATION_MS, *shares):
        raise LimitError(
            f"token {name} may have {most} jobs queued or running;"
            f" it has {over[0]}, and this submission needs {over[1]} more",
            "submit again when some have ended, or cancel some",
        )
    try:
        yield
    finally:
        with contextlib.suppress(FarmError):
            for batch in batches(shares):
                members = (f"{share}:{submission_id}" for share in batch)
                database.call("ZREM", key("reserved", name), *members)
