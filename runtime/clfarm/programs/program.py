"""A program: what the compiler reads, with no trace of where it lay.

Most programs are a graph. Each file is a hash of its text and, for each of its includes, the number
of the file that the search found. Folders and file names have done their work by then, so they are
not in it, and two layouts that give the compiler the same text are the same program.

Where only the driver can say what an application's call means, the program is that `Call`.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from clfarm.hashing import sha256
from clfarm.programs.call import Call

NEWEST_VERSION = 2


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
    version: int = 1
    """2 for a program that the first release cannot read, or would build wrongly."""
    names: tuple[str, ...] = ()
    """What `__FILE__` gives in each file, if it is used. An empty name is left to the driver."""
    call: Call | None = None
    """With this, `files` only lists the texts, and `options` only describes the program."""

    @property
    def widened(self) -> bool:
        return bool(self.scopes)

    def stored(self) -> Any:
        """The fields that its version has."""
        return self[:4] if self.version == 1 else self

    def identify(self) -> str:
        fields = [f"clfarm program {self.version}", *self.stored()]
        document = json.dumps(fields, separators=(",", ":"), sort_keys=True, default=vars)
        return sha256(document.encode())
