"""The ids of a farm's submissions, newest first, without a listing of them all.

S3 lists only in ascending order. An id begins with its time in hexadecimal, so a prefix is a span
of time. A span with too many ids is split into its 16 parts, and the latest part is listed first.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from clfarm.records import ID_DIGITS
from clfarm_farm.backend import outbox
from clfarm_farm.backend.connection import Farm
from clfarm_farm.builds.ids import is_id

_ID_LENGTH = len("s-") + ID_DIGITS
# An id has the time of its submitter's clock, which may be ahead of the farm's.
_AHEAD_SECONDS = 86400


class SubmissionIds:
    def __init__(self, farm: Farm, most_listed: int = 1000) -> None:
        """S3 gives up to 1,000 keys for one request."""
        self._farm, self._most_listed = farm, most_listed
        self._split: set[str] = set()
        """Prefixes that had too many ids. One that `gc` has since thinned costs only requests."""

    def newest_first(self, before: str = "") -> Iterator[str]:
        """With `before`, those that sort before that id. S3 is asked as the ids are taken."""
        before = before or f"s-{int(self._farm.now()) + _AHEAD_SECONDS:08x}"
        # A record leaves the outbox only once it is in S3, so in this order none is missed.
        unstored = _ids_before(before, self._farm.redis.call("HKEYS", outbox.UNARCHIVED))
        merged = heapq.merge(unstored, self._stored("s-", before), reverse=True)
        return (identifier for identifier, _ in groupby(merged))

    def _stored(self, prefix: str, before: str) -> Iterator[str]:
        if prefix >= before:
            return
        if prefix not in self._split:
            listing = self._farm.store.bucket.list(f"submissions/{prefix}")
            keys = [listed.key for listed in islice(listing, self._most_listed)]
            if len(keys) < self._most_listed or len(prefix) == _ID_LENGTH:
                names = (key.removeprefix("submissions/").removesuffix(".json") for key in keys)
                yield from _ids_before(before, names)
                return
            self._split.add(prefix)
        for digit in "fedcba9876543210":
            yield from self._stored(prefix + digit, before)


def _ids_before(before: str, names: Iterable[str]) -> list[str]:
    return sorted((name for name in names if is_id(name, "s") and name < before), reverse=True)
