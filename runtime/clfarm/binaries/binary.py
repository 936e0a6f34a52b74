"""A binary."""

from typing import NamedTuple


class Binary(NamedTuple):
    code: bytes
    extras: bytes = b""
    unfinished: str | None = None
