"""`gc`: deleting what two passes, a grace period apart, both found that nothing needs."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from clfarm.errors import DamagedError
from clfarm.records import Record
from clfarm_farm.backend import outbox
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import batches
from clfarm_farm.backend.gc_fetches import fetched_builds
from clfarm_farm.backend.gc_marks import Marks
from clfarm_farm.backend.gc_pins import GcLock
from clfarm_farm.backend.gc_roots import Roots
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.stored_objects import Stored, list_kind
from clfarm_farm.builds.build import Build

KINDS = ("submissions", "builds", "attempts", "programs", "sources", "blobs")
_RECORD = "gc/unneeded.json"
# A writer may have to wait for a whole batch.
_BATCH = 64


class _Unneeded(msgspec.Struct, frozen=True, array_like=True):
    since: float
    modified: float
    """An object that is written again starts afresh."""


class _UnneededObjects(Record, frozen=True):
    unneeded: dict[str, _Unneeded]


class Collection(NamedTuple):
    needed: list[Stored]
    waiting: list[Stored]
    """Unneeded, but not yet for the whole grace period."""
    deleted: list[Stored]


def collect(farm: Farm, *, keep: float, grace: float, dry_run: bool = False) -> Collection:
    """One pass. `keep` is how many seconds a submission or a fetch counts as recent."""
    if dry_run:
        return _Pass(farm, None).run(keep, grace)
    with GcLock(farm.redis) as lock:
        outbox.flush(farm)
        collection = _Pass(farm, lock).run(keep, grace)
    for member in farm.fleet.members():
        queue = member.device.queue
        built_for = (one.fingerprint.id for one in member.device.with_families)
        idle = not any(map(farm.index.count, built_for)) and not farm.jobs.queued(queue)
        if member.state == "retired" and idle:
            farm.fleet.forget(member.device)
    return collection


class _Pass:
    def __init__(self, farm: Farm, lock: GcLock | None) -> None:
        """Without the lock, it changes nothing."""
        self._farm, self._store, self._lock = farm, farm.store, lock

    def run(self, keep: float, grace: float) -> Collection:
        now = self._farm.now()
        # Listed before the roots are read, so whatever is listed has its root by then.
        listings = in_parallel(partial(list_kind, self._store), KINDS)
        objects = [stored for listing in listings for stored in listing]
        marks = Marks(self._farm, objects)
        roots = Roots.of(self._farm, now - keep, marks)
        roots.add_builds(fetched_builds(self._farm, now - keep, dry_run=self._lock is None))
        unneeded = [stored for stored in objects if stored not in roots]
        findings = self._note(unneeded)
        expired = {stored for stored in unneeded if now - findings[stored.key].since >= grace}
        deleted = self._sweep(unneeded, expired, roots, marks) if expired else set()
        return Collection(
            [stored for stored in objects if stored.key not in findings],
            [stored for stored in unneeded if stored not in deleted],
            [stored for stored in unneeded if stored in deleted],
        )

    def _note(self, unneeded: Sequence[Stored]) -> dict[str, _Unneeded]:
        """Since when each has been unneeded. A new finding is later than this pass's start."""
        earlier: dict[str, _Unneeded] = {}
        with contextlib.suppress(DamagedError):
            if record := self._store.record(_UnneededObjects, _RECORD):
                earlier = record.unneeded
        now, findings = self._farm.now(), {}
        for stored in unneeded:
            found = earlier.get(stored.key)
            unchanged = found and found.modified == stored.modified
            findings[stored.key] = found if found and unchanged else _Unneeded(now, stored.modified)
        if self._lock:
            self._store.bucket.put(_RECORD, _UnneededObjects(findings).encode())
        return findings

    def _sweep(
        self, unneeded: Sequence[Stored], expired: set[Stored], roots: Roots, marks: Marks
    ) -> set[Stored]:
        """From the top down; whatever stays, for any reason, keeps all that it is made of."""

        def deletable(*kinds: str) -> dict[Stored, str]:
            return {s: s.name for s in expired if s.kind in kinds and s not in roots}

        listed = {stored.name: stored for stored in unneeded if stored.kind == "builds"}
        builds = {listed[build_id]: build for build_id, build in marks.read(listed).items()}
        # A build is pinned by way of its program.
        guards = deletable("submissions", "builds")
        guards |= {mark: build.program_id for mark, build in builds.items() if mark in guards}
        deleted = self._delete(guards, builds)
        gone = {stored.name for stored in deleted}
        roots.add_builds(
            b for b in (*builds.values(), *self._farm.index.everything()) if b.id not in gone
        )
        deleted |= self._delete(deletable("attempts", "programs"), {})
        roots.add_programs(s.name for s in unneeded if s.kind == "programs" and s not in deleted)
        return deleted | self._delete(deletable("sources", "blobs"), {})

    def _delete(self, guards: Mapping[Stored, str], builds: Mapping[Stored, Build]) -> set[Stored]:
        """Delete each object whose guard, a hash, no writer has pinned."""
        if self._lock is None:
            return set(guards)
        deleted: set[Stored] = set()
        for batch in batches(list(guards), _BATCH):
            locked = self._lock.lock_unpinned([guards[stored] for stored in batch])
            free = [stored for stored in batch if guards[stored] in locked]
            self._farm.index.drop(*(builds[stored] for stored in free if stored in builds))
            in_parallel(self._store.bucket.delete, (stored.key for stored in free))
            deleted.update(free)
        self._lock.lock_unpinned([])
        return deleted
