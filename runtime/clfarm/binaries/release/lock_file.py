"""clfarm.lock: all that an application ships in order to find its release and trust it."""

from pathlib import Path
from typing import Annotated, Self

import msgspec

from clfarm import records, text
from clfarm.errors import DamagedError, InputError
from clfarm.files import write_atomically
from clfarm.records import Record, Sha256

FILE_NAME = "clfarm.lock"

ReleaseId = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]
PublicKey = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class LockFile(Record, frozen=True):
    release: ReleaseId
    url: str
    public_key: PublicKey
    programs: dict[Sha256, str]
    """The name of each program that any device may ask for."""

    def document(self, stem: str) -> str:
        """The path of `fingerprints`, `sources`, or a fingerprint's index, within the release."""
        return f"{self.release}/{stem}.json"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return records.decode(cls, text.decode(path.read_bytes()), str(path))
        except OSError as error:
            raise InputError(
                f"cannot read {path}: {error.strerror}", "name a lock that clfarm publish wrote"
            ) from error
        except DamagedError as error:
            raise InputError(error.cause, "restore the lock that clfarm publish wrote") from error

    def write(self, path: Path) -> None:
        write_atomically(
            path, msgspec.json.format(self.encode()) + b"\n", durable=True, public=True
        )
