"""Records that are in Redis and not yet in S3.

A build is committed in Redis before it is marked in S3, and a submission that needs no compile
never touches S3 itself. Any worker moves what is left, so Redis holds no history.
"""

from collections.abc import Callable
from functools import partial

from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.builds.ids import is_id

UNMARKED = key("unmarked")
UNARCHIVED = key("unarchived")


def mark(farm: Farm, build_id: str, record: bytes) -> None:
    farm.store.mark(build_id, record)
    farm.redis.call("HDEL", UNMARKED, build_id)


def archive(farm: Farm, submission_id: str, record: bytes) -> None:
    farm.store.put_submission(submission_id, record)
    farm.redis.call("HDEL", UNARCHIVED, submission_id)


def flush(farm: Farm) -> None:
    for box, move in ((UNMARKED, mark), (UNARCHIVED, archive)):
        if records := list(farm.redis.hscan_iter(box, count=500)):
            from clfarm_farm.backend.parallel_requests import in_parallel

            in_parallel(partial(_move, farm, box, move), records)


def is_ours_to_flush(farm: Farm, seconds: float) -> bool:
    """Whether the caller is the one to flush for now; all at once would send the same records."""
    return bool(farm.redis.call("SET", key("flushing"), 1, "NX", "PX", int(seconds * 1000)))


def _move(
    farm: Farm, box: str, move: Callable[[Farm, str, bytes], None], item: tuple[str, str]
) -> None:
    record_id, record = item
    # The id becomes a key in the bucket.
    if is_id(record_id):
        move(farm, record_id, record.encode())
    else:
        farm.redis.call("HDEL", box, record_id)
