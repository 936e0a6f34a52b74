"""The index: the build to use for each program and fingerprint. It can be rebuilt from S3."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from clfarm.errors import DamagedError
from clfarm.records import Blob, decode
from clfarm_farm.backend.database import Database, batches, key
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request
from clfarm_farm.builds.verdict import Need, Verdict, judge


class Index:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, fingerprint_id: str, program_ids: Sequence[str]) -> list[Build | None]:
        if not program_ids:
            return []
        records = self._database.call("HMGET", key("index", fingerprint_id), *program_ids)
        return [
            None if record is None else self._checked(fingerprint_id, program_id, record)
            for program_id, record in zip(program_ids, records, strict=True)
        ]

    def find_places(self, places: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Build]:
        """The builds of those pairs of a fingerprint and a program that have one."""
        programs = defaultdict(list)
        for fingerprint_id, program_id in places:
            programs[fingerprint_id].append(program_id)
        return {
            (build.fingerprint, build.program_id): build
            for fingerprint_id, program_ids in programs.items()
            for batch in batches(program_ids)
            for build in self.find(fingerprint_id, batch)
            if build
        }

    def judged(
        self, requests: Sequence[Request], device: Device
    ) -> list[tuple[Request, Build | None, Verdict]]:
        """Each request with its indexed build, and the verdict on that."""
        builds = self.find(device.fingerprint.id, [request.snapshot.id for request in requests])
        pairs = zip(requests, builds, strict=True)
        return [(one, build, judge(build, Need.of(one, device))) for one, build in pairs]

    def builds(self, fingerprint_id: str) -> Iterator[Build]:
        for program_id, record in self._database.hscan_iter(
            key("index", fingerprint_id), count=500
        ):
            if build := self._checked(fingerprint_id, program_id, record):
                yield build

    def everything(self) -> Iterator[Build]:
        for fingerprint_id in self.fingerprints():
            yield from self.builds(fingerprint_id)

    def count(self, fingerprint_id: str) -> int:
        return int(self._database.call("HLEN", key("index", fingerprint_id)))

    def total(self) -> int:
        return sum(map(self.count, self.fingerprints()))

    def put(self, build: Build, replacing: Build | None) -> bool:
        """Index a build, unless the entry is no longer the one that the caller saw."""
        return bool(self.put_all([(build, replacing)]))

    def put_all(self, pairs: Iterable[tuple[Build, Build | None]]) -> int:
        """`put` for each pair. Returns how many were indexed."""
        return self._swap([(new, old.id if old else "", new.encode()) for new, old in pairs])

    def drop(self, *builds: Build) -> int:
        """Remove each build's entry, unless a newer build has taken its place. Returns how many."""
        return self._swap([(build, build.id, b"") for build in builds])

    def drop_damaged(self, build: Build, blob: Blob) -> None:
        """Remove the program's entry if it needs this blob, whichever build the reader had."""
        (indexed,) = self.find(build.fingerprint, [build.program_id])
        if indexed and blob in indexed.blobs:
            self.drop(indexed)

    def fingerprints(self) -> list[str]:
        names = self._database.scan_iter(key("index", "*"), count=5000)
        return sorted({name.rpartition(":")[2] for name in names})

    def known_seconds(self, fingerprint_id: str, names: Sequence[str]) -> list[float | None]:
        """How long the last program of each name took to build."""
        found = self._database.call("HMGET", key("seconds", fingerprint_id), *names)
        return [None if seconds is None else float(seconds) for seconds in found]

    def _swap(self, changes: Sequence[tuple[Build, str, bytes]]) -> int:
        """Each has the id that is expected in the build's place, and the record to put there."""
        changed = 0
        for batch in batches(changes):
            words: list[str | bytes | float] = []
            for build, expected, record in batch:
                words += [build.fingerprint, build.program_id, expected]
                words += [record, build.name, build.seconds_to_build]
            changed += self._database.script("swap", *words)
        return changed

    def _checked(self, fingerprint_id: str, program_id: str, record: str) -> Build | None:
        try:
            build = decode(Build, record)
            if (build.fingerprint, build.program_id) == (fingerprint_id, program_id):
                return build
        except DamagedError:
            pass
        self._database.call("HDEL", key("index", fingerprint_id), program_id)
        return None
