"""The index: the build to use for each program and fingerprint. It can be rebuilt from S3."""

from collections.abc import Iterator, Sequence

from clfarm.errors import DamagedError
from clfarm.records import Blob, decode
from clfarm_farm.backend.database import Database, key
from clfarm_farm.builds.build import Build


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

    def put(self, build: Build, replacing: Build | None) -> bool:
        """Index a build, unless the entry is no longer the one that the caller saw."""
        expected = replacing.id if replacing else ""
        return self._swap(build, expected, build.encode(), build.name, build.seconds_to_build)

    def drop(self, build: Build) -> bool:
        """Remove a build's entry, unless a newer build has taken its place."""
        return self._swap(build, build.id)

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

    def _swap(self, build: Build, expected: str, *replacement: bytes | str | float) -> bool:
        place = (build.fingerprint, build.program_id)
        return bool(self._database.script("swap", *place, expected, *replacement))

    def _checked(self, fingerprint_id: str, program_id: str, record: str) -> Build | None:
        try:
            build = decode(Build, record)
            if (build.fingerprint, build.program_id) == (fingerprint_id, program_id):
                return build
        except DamagedError:
            pass
        self._database.call("HDEL", key("index", fingerprint_id), program_id)
        return None
