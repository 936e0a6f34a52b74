"""A program: what the compiler reads, with no trace of where it lay.

It is a graph. Each file is a hash of its text and, for each of its includes, the number of the
file that the search found. Folders and file names have done their work by then, so they are not
in it, and two layouts that give the compiler the same text are the same program.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple

ID_RECIPE = "clfarm program 1"


class File(NamedTuple):
    sha256: str
    includes: tuple[int | None, ...]
    """Per spelled-out include, in order: the file that it finds, or None."""
    scope: int | None
    """Where a macro names an include here: which of the program's `scopes` it sees."""


class Program(NamedTuple):
    options: tuple[str, ...]
    files: tuple[File, ...]
    """The first is the source."""
    search: Mapping[str, int]
    """The names that a macro could give an include, and the files they find."""
    scopes: tuple[Mapping[str, int], ...]
    """Names that find another file than in `search`, when quoted, because one lies beside."""

    @property
    def widened(self) -> bool:
        return bool(self.scopes)

    def identify(self) -> str:
        document = json.dumps([ID_RECIPE, *self], separators=(",", ":"), sort_keys=True)
        return sha256(document.encode())


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
