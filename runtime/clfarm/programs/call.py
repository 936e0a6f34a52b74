"""An application's call of the compiler, as a worker replays it.

The options and texts are the application's own, and the files have their own names, so the driver
does its own search. In options and names, one character stands for one byte. Every field is part
of the id.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Kind = Literal["build", "compile", "link"]


@dataclass(frozen=True)
class Directory:
    """Those entries of a folder that lead to a file which some include could find."""

    files: dict[str, int]
    folders: dict[str, int]
    """`..` may be among them."""


@dataclass(frozen=True)
class Call:
    kind: Kind
    options: str
    files: tuple[str, ...] = ()
    """The hash of each. The first is the source."""
    headers: tuple[tuple[str, int], ...] = ()
    """The names and files of the headers that a compile was handed."""
    directories: tuple[Directory, ...] = ()
    """The first is the working directory."""
    root: int | None = None
    """Which directory is `/`, if a text names a file by absolute path."""
    absolute_macros: tuple[str, ...] = ()
    """The macros that a text defines as such a path."""
    names: tuple[tuple[int, str], ...] = ()
    """If `__FILE__` is used: the files that are found by absolute path, and those paths."""
    inputs: tuple[Call, ...] = ()
    """What a link joins."""

    @property
    def executable(self) -> bool:
        """Whether it gives kernels, and not an object or a library."""
        library = self.kind == "link" and "-create-library" in self.options.split()
        return self.kind != "compile" and not library

    def walk(self) -> Iterator[Call]:
        """Every call that leads to this one, and then this one."""
        for part in self.inputs:
            yield from part.walk()
        yield self

    def is_well_formed(self, hashes: set[str]) -> bool:
        """Whether every number and name of this call itself is in bounds."""
        files = [number for one in self.directories for number in one.files.values()]
        files += [number for _, number in self.headers] + [number for number, _ in self.names]
        folders = [number for one in self.directories for number in one.folders.values()]
        names = [
            name for one in self.directories for name in (*one.files, *{*one.folders} - {".."})
        ]
        texts = [self.options, *names, *dict(self.headers), *dict(self.names).values()]
        return (
            bool(self.inputs if self.kind == "link" else self.files and self.directories)
            and hashes.issuperset(self.files)
            and all(0 <= number < len(self.files) for number in files)
            and all(0 <= number < len(self.directories) for number in folders)
            and (self.root is None or 0 <= self.root < len(self.directories))
            and all(re.fullmatch(r"[\x01-\xff]*", text) for text in texts)
            and not any("/" in name or name in ("", ".", "..") for name in names)
            and all(re.fullmatch(r"\w+", name) for name in self.absolute_macros)
        )
