"""What the farm keeps in S3, which is the truth. docs/formats.md lists the keys."""

import contextlib
import os
from collections.abc import Iterable

from clfarm.binaries.family_folder import FORMAT as FAMILY_FORMAT
from clfarm.errors import DamagedError, FarmError
from clfarm.hashing import sha256
from clfarm.programs.program import Program
from clfarm.programs.snapshot import Snapshot
from clfarm.records import Blob, R, Record, decode
from clfarm.text import exact_bytes, exact_text
from clfarm_farm.backend.bucket import Bucket
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.stored_program import StoredProgram
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.submission import Submission

_QUIET = "-quiet"


class Store:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket

    def put_programs(self, snapshots: Iterable[Snapshot]) -> None:
        """Upload whichever of their sources the farm does not have."""
        sources: dict[str, str] = {}
        programs: dict[str, Program] = {}
        for snapshot in snapshots:
            programs[snapshot.id] = snapshot.program
            for file, text in zip(snapshot.program.files, snapshot.texts, strict=True):
                sources[file.sha256] = text

        def put(name: str) -> None:
            if name in programs:
                self.bucket.put(f"programs/{name}.json", StoredProgram.of(programs[name]).encode())
            elif self.bucket.size(f"sources/{name}") != len(data := exact_bytes(sources[name])):
                self.bucket.put(f"sources/{name}", data)

        in_parallel(put, [*sources, *programs])

    def program(self, program_id: str) -> Program:
        stored = self.record(StoredProgram, f"programs/{program_id}.json")
        if stored is None:
            raise DamagedError(f"program {program_id[:12]} is not in the bucket", "submit it again")
        return stored.checked(program_id)

    def snapshot(self, program_id: str) -> Snapshot:
        program = self.program(program_id)
        hashes = [file.sha256 for file in program.files]
        # Every damaged source is found and removed, so that one more submission repairs them all.
        sources = in_parallel(lambda digest: self._intact("sources", digest), hashes)
        texts = [
            exact_text(_present(data, "sources", digest))
            for digest, data in zip(hashes, sources, strict=True)
        ]
        return Snapshot(program_id, program, tuple(texts))

    def put_blob(self, data: bytes) -> None:
        self.bucket.put(f"blobs/{sha256(data)}", data)

    def blob(self, blob: Blob) -> bytes:
        return _present(self._intact("blobs", blob.sha256), "blobs", blob.sha256)

    def put_attempt(self, build: Build, token: str) -> None:
        self.bucket.put(f"attempts/{build.id}/{token}.json", build.encode())

    def mark(self, build_id: str, record: bytes) -> None:
        """Mark an attempt as the committed one, by keeping its record under the build's id."""
        self.bucket.put(f"builds/{build_id}.json", record)

    def build(self, build_id: str) -> Build | None:
        return self.record(Build, f"builds/{build_id}.json")

    def put_submission(self, submission_id: str, record: bytes) -> None:
        self.bucket.put(f"submissions/{submission_id}.json", record)

    def submission(self, submission_id: str) -> Submission | None:
        return self.record(Submission, f"submissions/{submission_id}.json")

    def put_device(self, device: Device) -> None:
        self.bucket.put(f"devices/{device.fingerprint.id}.json", device.encode())

    def device(self, fingerprint_id: str) -> Device | None:
        return self.record(Device, f"devices/{fingerprint_id}.json")

    def put_self_test(self, device: Device, code: bytes) -> None:
        self.bucket.put(_self_test_key(device), sha256(code).encode() + code)

    def self_test(self, device: Device, *, latest_only: bool = False) -> bytes | None:
        """The binary for its family's check. A damaged one counts as none, and is made again."""
        latest = _self_test_key(device)
        # An earlier clfarm's always prints, so it does for Python's check but not for C's.
        for key in (latest,) if latest_only else (latest, latest.removesuffix(_QUIET)):
            data = self.bucket.get(key) or b""
            if data[:64] == sha256(data[64:]).encode():
                return data[64:]
        return None

    def release_ids(self) -> list[str]:
        keys = (item.key.removeprefix("releases/") for item in self.bucket.list("releases/"))
        return [name.removesuffix(".json") for name in keys]

    def release(self, kind: type[R], release_id: str) -> R | None:
        return self.record(kind, f"releases/{release_id}.json")

    def put_release(self, release_id: str, record: Record) -> None:
        self.bucket.put(f"releases/{release_id}.json", record.encode())

    def delete_release(self, release_id: str) -> None:
        self.bucket.delete(f"releases/{release_id}.json")

    def nights(self, schedule: str) -> Bucket:
        """A schedule's own part of the bucket, where each file is RUN.ENDING."""
        return self.bucket.under(f"nightly/{schedule}")

    def works(self) -> bool:
        """Whether an object that is written can be read and listed."""
        data = os.urandom(16)
        self.bucket.put(key := f"doctor/{data.hex()}", data)
        try:
            listed = [one.key for one in self.bucket.list(key)]
            return self.bucket.get(key) == data and listed == [key]
        finally:
            self.bucket.delete(key)

    def record(self, kind: type[R], key: str) -> R | None:
        data = self.bucket.get(key)
        return None if data is None else decode(kind, data, f"{key} in the bucket")

    def _intact(self, folder: str, digest: str) -> bytes | None:
        data = self.bucket.get(f"{folder}/{digest}")
        if data is None or sha256(data) == digest:
            return data
        # Gone, it will be uploaded again; left there, it would pass for a good copy.
        with contextlib.suppress(FarmError):
            self.bucket.delete(f"{folder}/{digest}")
        return None


def _self_test_key(device: Device) -> str:
    return f"self-tests/{device.fingerprint.id}-{FAMILY_FORMAT}-{device.finishing}{_QUIET}"


def _present(data: bytes | None, folder: str, digest: str) -> bytes:
    if data is None:
        raise DamagedError(
            f"{folder}/{digest[:12]} is damaged or missing in the bucket",
            "submit the program again to repair it",
        )
    return data
