"""Stored records: versioned JSON, checked field by field when it is read."""

import json
import os
import time
from typing import Annotated, ClassVar, Self, TypeVar

import msgspec

from clfarm.errors import DamagedError, NewerFormatError
from clfarm.hashing import sha256

FORMAT = 1

ID_DIGITS = 18
"""How many hexadecimal digits `new_id` gives."""

Sha256 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
FingerprintId = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Id = Annotated[str, msgspec.Meta(pattern=rf"\A[bs]-[0-9a-f]{{{ID_DIGITS}}}\Z")]


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """Readers ignore fields that they do not know, so adding one needs no new format."""

    newest: ClassVar[int] = FORMAT
    """The latest format of its kind. A record is written in the earliest that can hold it."""
    format: int = FORMAT

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


class Blob(msgspec.Struct, frozen=True):
    """Bytes that are stored under their hash."""

    sha256: Sha256
    size: Annotated[int, msgspec.Meta(ge=0)]

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(sha256(data), len(data))


R = TypeVar("R", bound=Record)


def decode(kind: type[R], data: bytes | str, what: str = "") -> R:
    what = what or f"a stored {kind.__name__.lower()}"
    try:
        record = msgspec.json.decode(data, type=kind)
    except (msgspec.MsgspecError, UnicodeError) as error:
        if not _is_newer(data, kind.newest):
            raise DamagedError(f"{what} is damaged: {error}") from error
    else:
        if record.format <= kind.newest:
            return record
    raise NewerFormatError(f"{what} comes from a later clfarm", "upgrade clfarm on this machine")


def new_id(kind: str) -> str:
    """`b-` for a build and `s-` for a submission. Ids sort by the second that they were made."""
    return f"{kind}-{int(time.time()):08x}{os.urandom(5).hex()}"


def _is_newer(data: bytes | str, newest: int) -> bool:
    try:
        return bool(json.loads(data)["format"] > newest)
    except (ValueError, KeyError, TypeError):
        return False
