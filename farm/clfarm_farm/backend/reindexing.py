"""`reindex`: giving Redis back what S3 knows. It may run beside builds."""

import contextlib
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from clfarm.errors import DamagedError
from clfarm.records import R
from clfarm_farm.backend import outbox, results, submitting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.backend.fleet import EXPECTED_SECONDS
from clfarm_farm.backend.gc_pins import GcLock
from clfarm_farm.backend.jobs import Job
from clfarm_farm.backend.mismatches import note_mismatch
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.schedules import Schedules
from clfarm_farm.backend.stored_objects import Stored, list_kind, read_build
from clfarm_farm.backend.tokens import Tokens
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.submission import Entry, Submission
from clfarm_farm.builds.verdict import displaces


@dataclass
class Reindexed:
    builds: int = 0
    """How many the index now has."""
    restored: int = 0
    """How many of those this run put there."""
    devices: int = 0
    schedules: int = 0
    tokens: int = 0
    jobs: int = 0
    """Queued again, as their submissions still wait for them."""
    skipped: list[str] = field(default_factory=list)
    """The keys of records that are damaged, or whose blobs are."""


def reindex(farm: Farm) -> Reindexed:
    work = _Reindexing(farm)
    # Beside gc, it would bring back builds that are half deleted.
    with GcLock(farm.redis):
        outbox.flush(farm)
        work.restore_devices()
        work.restore_schedules()
        work.restore_tokens()
        builds = work.ended_builds()
        work.restore_index(builds)
        work.restore_jobs(ended={build.id for build in builds})
    work.done.skipped.sort()
    return work.done


def _best(builds: Iterable[Build]) -> Build | None:
    """The one that the index would hold, had it seen these builds of a program end."""
    chosen = None
    # A copy was never indexed; it serves only if its original is gone.
    for build in sorted(builds, key=lambda build: (not build.reused, build.ended)):
        if displaces(build, chosen):
            chosen = build
    return chosen


class _Reindexing:
    def __init__(self, farm: Farm) -> None:
        self._farm, self._store = farm, farm.store
        self.done = Reindexed()

    def restore_devices(self) -> None:
        for device in self._read(Device, list_kind(self._store, "devices")):
            # A family or an offline target is served by another's queue, which has its own record.
            if device.queue == device.fingerprint.id:
                self._farm.fleet.restore(device)
                self.done.devices += 1

    def restore_schedules(self) -> None:
        self.done.schedules = Schedules(self._farm).restore(self.done.skipped.append)

    def restore_tokens(self) -> None:
        self.done.tokens = Tokens(self._farm).restore(self.done.skipped.append)

    def restore_index(self, builds: Iterable[Build]) -> None:
        farm = self._farm
        sizes = {stored.name: stored.size for stored in list_kind(self._store, "blobs")}
        places = defaultdict(list)
        for build in sorted(builds, key=lambda build: build.ended):
            note_mismatch(farm.redis, build)
            if all(sizes.get(blob.sha256) == blob.size for blob in build.blobs):
                places[build.fingerprint, build.program_id].append(build)
            else:
                self.done.skipped.append(f"builds/{build.id}.json")
        indexed, changes = farm.index.find_places(places), []
        for place, candidates in places.items():
            old = indexed.get(place)
            best = _best([*candidates, old] if old else candidates)
            if best and not (old and best.id == old.id):
                changes.append((best, old))
        # A worker that commits meanwhile wins, as its build is newer than these.
        self.done.restored = farm.index.put_all(changes)
        self.done.builds = farm.index.total()

    def restore_jobs(self, ended: Container[str]) -> None:
        farm = self._farm
        since = farm.now() - EXPECTED_SECONDS
        recent = [one for one in list_kind(self._store, "submissions") if one.modified >= since]
        submissions = self._read(Submission, recent)
        entries = (entry for submission in submissions for entry in submission.entries)
        lost = self._unrecorded([e for e in entries if not e.cached and e.build not in ended])
        restored: dict[str, Job] = {}
        for submission in submissions:
            jobs = [
                Job.of(entry, submission.devices[entry.fingerprint], submission.terms)
                for entry in submission.entries
                if entry.build in lost and not entry.cached
            ]
            farm.jobs.restore(submission.id, jobs, submission.submitter)
            restored |= {job.id: job for job in jobs}
        if restored:
            submitting.wake(farm, list(restored.values()))
        self.done.jobs = len(restored)

    def ended_builds(self) -> list[Build]:
        """Every ended build. One whose mark is missing or damaged gets it back if it can."""
        store = self._store
        attempts = defaultdict(list)
        for stored in list_kind(store, "attempts"):
            attempts[stored.name].append(stored.key)
        indexed = {build.id: build for build in self._farm.index.everything()}
        marked = {stored.name for stored in list_kind(store, "builds")}

        def find(build_id: str) -> Build | None:
            if build := read_build(store, build_id):
                return build
            if self._in_redis(build_id):
                return None
            # It may have been marked while we asked Redis.
            if build := read_build(store, build_id):
                return build
            tried = filter(None, (read_build(store, build_id, k) for k in attempts[build_id]))
            if build := indexed.get(build_id) or max(tried, key=lambda b: b.ended, default=None):
                store.mark(build_id, build.encode())
            elif build_id in marked:
                self.done.skipped.append(f"builds/{build_id}.json")
            return build

        return [build for build in in_parallel(find, {*marked, *attempts, *indexed}) if build]

    def _in_redis(self, build_id: str) -> bool:
        redis = self._farm.redis
        return bool(redis.exists(key("job", build_id)) or redis.hexists(outbox.UNMARKED, build_id))

    def _unrecorded(self, entries: Sequence[Entry]) -> set[str]:
        """The ids of those builds that neither Redis nor S3 has."""
        ids = {entry.build for entry in entries}
        ids.difference_update(results.builds_in_redis(self._farm, entries))
        # Some may have ended and left Redis since the marks were read.
        return ids and ids - {stored.name for stored in list_kind(self._store, "builds")}

    def _read(self, kind: type[R], objects: Sequence[Stored]) -> list[R]:
        def read(stored: Stored) -> R | None:
            with contextlib.suppress(DamagedError):
                return self._store.record(kind, stored.key)
            self.done.skipped.append(stored.key)
            return None

        return [record for record in in_parallel(read, objects) if record]
