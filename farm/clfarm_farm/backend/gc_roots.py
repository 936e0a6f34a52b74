"""What must stay in the bucket, and because of what."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Self

from clfarm.errors import DamagedError, InputError
from clfarm.records import Id, R, Record, Sha256, decode
from clfarm_farm.backend import outbox
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.gc_marks import Marks
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.store import Store
from clfarm_farm.backend.stored_objects import Stored, list_kind
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.submission import Submission


class _Release(Record, frozen=True):
    programs: tuple[Sha256, ...]
    builds: tuple[Id, ...]


class _NightlyRun(Record, frozen=True):
    submissions: tuple[Id, ...]


class Roots:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: defaultdict[str, set[str]] = defaultdict(set)
        self._places: set[tuple[str, str]] = set()

    @classmethod
    def of(cls, farm: Farm, since: float, marks: Marks) -> Self:
        """Those of releases, nightly runs, submissions stored since then, and unended jobs."""
        roots, store = cls(farm.store), farm.store
        # Records only move from the queues to the outbox to S3, so in this order none is missed.
        jobs = farm.jobs.unended()
        roots._add_wanted(jobs)
        roots.add_builds(_in_outbox(farm, outbox.UNMARKED, Build))
        submissions = _in_outbox(farm, outbox.UNARCHIVED, Submission)
        names = roots._names
        names["submissions"] |= {
            one.name for one in list_kind(store, "submissions") if one.modified >= since
        }
        for run in read_roots(store, _NightlyRun, (one.key for one in list_kind(store, "nightly"))):
            names["submissions"].update(run.submissions)
        keys = [f"submissions/{name}.json" for name in names["submissions"]]
        for submission in (*submissions, *read_roots(store, Submission, keys)):
            names["submissions"].add(submission.id)
            roots._add_wanted((e.build, e.fingerprint, e.program_id) for e in submission.entries)
        programs = {program for _, program in roots._places}
        for release in read_roots(
            store, _Release, (one.key for one in list_kind(store, "releases"))
        ):
            names["builds"].update(release.builds)
            programs.update(release.programs)
        roots.add_programs(programs)
        ended = names["builds"] - {job_id for job_id, _, _ in jobs}
        roots.add_builds(marks.read(ended).values())
        # The indexed build is the one that is installed, though a later rebuild may have made it.
        roots.add_builds(
            [b for b in farm.index.everything() if (b.fingerprint, b.program_id) in roots._places]
        )
        return roots

    def __contains__(self, stored: Stored) -> bool:
        return stored.name in self._names["builds" if stored.kind == "attempts" else stored.kind]

    def add_builds(self, builds: Iterable[Build]) -> None:
        """With their attempts, blobs, programs and sources."""
        builds = list(builds)
        self._add_wanted((build.id, build.fingerprint, build.program_id) for build in builds)
        self._names["blobs"].update(blob.sha256 for build in builds for blob in build.blobs)
        self.add_programs(build.program_id for build in builds)

    def add_programs(self, program_ids: Iterable[str]) -> None:
        """With their sources."""
        new = set(program_ids) - self._names["programs"]
        self._names["programs"] |= new
        for hashes in in_parallel(self._sources, new):
            self._names["sources"].update(hashes)

    def _add_wanted(self, wanted: Iterable[tuple[str, str, str]]) -> None:
        for build_id, fingerprint_id, program_id in wanted:
            self._names["builds"].add(build_id)
            self._places.add((fingerprint_id, program_id))

    def _sources(self, program_id: str) -> list[str]:
        # No worker could build such a program, and submitting it again uploads what it lacks.
        with contextlib.suppress(DamagedError, InputError):
            return [file.sha256 for file in self._store.program(program_id).files]
        return []


def _in_outbox(farm: Farm, box: str, kind: type[R]) -> list[R]:
    return [decode(kind, record) for _, record in farm.redis.hscan_iter(box, count=500)]


def read_roots(store: Store, kind: type[R], keys: Iterable[str]) -> list[R]:
    """Those of the records that exist. A damaged one stops the pass."""
    try:
        return [record for record in in_parallel(partial(store.record, kind), keys) if record]
    except DamagedError as error:
        remedy = "without it gc cannot tell what to keep, so restore or delete it and run gc again"
        raise DamagedError(error.cause, remedy) from error
