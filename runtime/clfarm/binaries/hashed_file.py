"""Files whose first line has their kind, their format and the hash of all that follows."""

import contextlib
from pathlib import Path

from clfarm.errors import DamagedError, NewerFormatError
from clfarm.files import write_atomically
from clfarm.programs.program import sha256

FORMAT = 1


def with_hash(kind: str, body: bytes) -> bytes:
    return f"clfarm-{kind} {FORMAT} {sha256(body)}\n".encode() + body


def update_hashed(path: Path, kind: str, body: bytes, *, public: bool) -> None:
    """A file that has these bytes already is left alone."""
    data = with_hash(kind, body)
    with contextlib.suppress(OSError):
        if path.read_bytes() == data:
            return
    write_atomically(path, data, public=public)


def read_hashed(path: Path, kind: str) -> bytes | None:
    """What follows the first line, if the file is there."""
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise DamagedError(f"cannot read {path}: {error.strerror}") from error
    first, _, body = data.partition(b"\n")
    magic, version, digest, *_ = [*first.split(b" ", 3), b"", b""]
    if magic == f"clfarm-{kind}".encode() and version.isdigit() and len(version) < 9:
        if int(version) > FORMAT:
            raise NewerFormatError(f"{path} comes from a later clfarm", "upgrade clfarm")
        if (int(version), digest) == (FORMAT, sha256(body).encode()):
            return body
    raise damaged(path)


def damaged(path: Path) -> DamagedError:
    return DamagedError(f"{path} is damaged", "install it again to repair it")
