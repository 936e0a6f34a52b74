"""Files whose first line has their kind, their format and the hash of all that follows."""

import contextlib
import os
from pathlib import Path

from clfarm.errors import DamagedError, NewerFormatError
from clfarm.hashing import sha256

FORMAT = 1


def with_hash(kind: str, body: bytes) -> bytes:
    return f"clfarm-{kind} {FORMAT} {sha256(body)}\n".encode() + body


def update_hashed(path: Path, kind: str, body: bytes, *, public: bool) -> None:
    """A file that has these bytes already is left alone."""
    from clfarm.files import write_atomically

    data = with_hash(kind, body)
    with contextlib.suppress(OSError):
        if path.read_bytes() == data:
            return
    write_atomically(path, data, public=public)


def read_hashed(path: Path, kind: str, lines: int = 0) -> list[bytes] | None:
    """What follows the first line, if the file is there: so many lines, and then all the rest.

    Reading it in those parts saves copying a binary of several megabytes.
    """
    try:
        with open(path, "rb") as file:
            first, *parts = (file.readline() for _ in range(1 + lines))
            parts.append(file.read(os.fstat(file.fileno()).st_size))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise DamagedError(f"cannot read {path}: {error.strerror}") from error
    magic, version, digest, *_ = [*first.removesuffix(b"\n").split(b" ", 3), b"", b""]
    if magic == f"clfarm-{kind}".encode() and version.isdigit() and len(version) < 9:
        if int(version) > FORMAT:
            raise NewerFormatError(f"{path} comes from a later clfarm", "upgrade clfarm")
        if (int(version), digest) == (FORMAT, sha256(*parts).encode()):
            return parts
    raise damaged(path)


def damaged(path: Path) -> DamagedError:
    return DamagedError(f"{path} is damaged", "install it again to repair it")
