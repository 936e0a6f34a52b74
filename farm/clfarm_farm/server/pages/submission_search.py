"""Searching a farm's submissions, from the newest back, with a bound on the work of one request."""

import threading
from collections import OrderedDict
from itertools import islice
from typing import NamedTuple

from clfarm.errors import DamagedError, InputError, NewerFormatError
from clfarm.text import some
from clfarm_farm.backend import results
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.submission_ids import SubmissionIds
from clfarm_farm.builds.ids import time_of
from clfarm_farm.builds.submission import Submission
from clfarm_farm.server.pages.rendering import clip

PAGE_SIZE = 30
MOST_JUDGED_BUILDS = 64
"""Each may cost a request to S3, so the list does not say how a larger submission ended."""
_MOST_LOOKED_AT = 5000
_MOST_CACHED_BYTES = 32 * 2**20


class SubmissionOutcome(NamedTuple):
    pending: int
    failed: int


class SubmissionSummary(NamedTuple):
    id: str
    created: float
    project: str = ""
    submitter: str = ""
    nightly: bool = False
    programs: str = ""
    devices: str = ""
    builds: int = 0
    """0 for a record that cannot be read."""
    words: str = ""
    """All that a search looks in."""
    outcome: SubmissionOutcome | None = None

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return 1000 + len(self.words)


class SubmissionMatches(NamedTuple):
    summaries: list[SubmissionSummary]
    looked_at: int
    older: str | None
    """The id to go on from; None if the oldest submission was reached."""


class SubmissionSearch:
    """A submission's record never changes, so its summary is cached."""

    def __init__(self, farm: Farm, most_read: int = 500) -> None:
        """`most_read` is about how many records one search may read from S3."""
        self._farm, self._ids, self._most_read = farm, SubmissionIds(farm), most_read
        self._cache: OrderedDict[str, SubmissionSummary] = OrderedDict()
        self._cached_bytes = 0
        self._lock = threading.Lock()

    def find(self, text: str, before: str = "") -> SubmissionMatches:
        """Up to a page of those that have every word of the text."""
        ids, words = self._ids.newest_first(before), text.casefold().split()
        found: list[SubmissionSummary] = []
        looked_at = read = 0
        older = None
        while batch := list(islice(ids, PAGE_SIZE)):
            known = {name: summary for name in batch if (summary := self._cached(name))}
            read += len(unknown := [name for name in batch if name not in known])
            known |= {one.id: one for one in in_parallel(self._read, unknown)}
            for name in batch:
                if len(found) == PAGE_SIZE:
                    break
                looked_at, older = looked_at + 1, name
                if all(word in known[name].words for word in words):
                    found.append(known[name])
            if len(found) == PAGE_SIZE or read >= self._most_read or looked_at >= _MOST_LOOKED_AT:
                more = older != batch[-1] or next(ids, None)
                return self._matches(found, looked_at, older if more else None)
        return self._matches(found, looked_at, None)

    def _matches(
        self, found: list[SubmissionSummary], looked_at: int, older: str | None
    ) -> SubmissionMatches:
        # Ids sort only by the second.
        found = sorted(found, key=lambda summary: -summary.created)
        return SubmissionMatches(in_parallel(self._with_outcome, found), looked_at, older)

    def _read(self, submission_id: str) -> SubmissionSummary:
        try:
            submission = results.find_submission(self._farm, submission_id)
        except (DamagedError, InputError, NewerFormatError):
            return SubmissionSummary(submission_id, time_of(submission_id), words=submission_id)
        return self._remember(_summarise(submission)._replace(id=submission_id))

    def _with_outcome(self, summary: SubmissionSummary) -> SubmissionSummary:
        if summary.outcome or not 0 < summary.builds <= MOST_JUDGED_BUILDS:
            return summary
        try:
            result = results.find_result(self._farm, summary.id)
        except (DamagedError, InputError, NewerFormatError):
            return summary
        failed = sum(row.failed for row in result.rows)
        summary = summary._replace(outcome=SubmissionOutcome(len(result.pending), failed))
        # A job that Redis has lost may yet be queued again.
        final = all(row.build.status not in ("queued", "running", "lost") for row in result.rows)
        return self._remember(summary) if final else summary

    def _cached(self, submission_id: str) -> SubmissionSummary | None:
        with self._lock:
            if submission_id in self._cache:
                self._cache.move_to_end(submission_id)
            return self._cache.get(submission_id)

    def _remember(self, summary: SubmissionSummary) -> SubmissionSummary:
        with self._lock:
            if summary.id not in self._cache:
                self._cached_bytes += summary.size
            self._cache[summary.id] = summary
            while self._cached_bytes > _MOST_CACHED_BYTES:
                self._cached_bytes -= self._cache.popitem(last=False)[1].size
        return summary


def _summarise(submission: Submission) -> SubmissionSummary:
    programs = list(dict.fromkeys(entry.name for entry in submission.entries))
    devices = list(dict.fromkeys(device.title for device in submission.devices.values()))
    drivers = {device.fingerprint.driver.name for device in submission.devices.values()}
    names = [submission.id, submission.project, submission.submitter]
    return SubmissionSummary(
        id=submission.id,
        created=submission.created,
        project=clip(submission.project, 80),
        submitter=submission.submitter,
        nightly=submission.terms.nightly,
        programs=some([clip(name, 60) for name in programs]),
        devices=some([clip(name, 60) for name in devices]),
        builds=len(submission.entries),
        words="\n".join([*names, *programs, *devices, *drivers]).casefold(),
    )
