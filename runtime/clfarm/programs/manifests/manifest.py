"""The manifest's fields."""

from typing import Literal, NotRequired, TypedDict

Pattern = list[str]
"""Literal pieces, with any text between each two. In options, that text is an absolute folder."""
Where = Literal["quoted", "angled", "quoted next", "angled next", "beside", "working"] | int
"""Where a name is looked for. A number is one of the absolute folders in the options."""
Start = tuple[Where, str]
"""A folder, by its path from there."""
Probe = tuple[str, Where, int | None]
"""A name, where it is looked for, and the entry that it must find. None if it must find nothing."""


class FileEntry(TypedDict):
    file: int
    """Its number in the program. A call's file has an entry for each folder that it lies in."""
    hashes: list[str]
    probes: list[Probe]
    scopes: NotRequired[list[int]]
    once: NotRequired[bool]
    """Whether a link to it differs from a copy of it, as with `#pragma once`."""
    path: NotRequired[str]
    """What it must be found as, for `__FILE__`."""


class NameScope(TypedDict):
    """The names that a macro could give an include, which several files share."""

    probes: list[Probe]
    listed: list[Start]
    """Here, every file whose name can be pasted from the manifest's `words` must have a probe."""


class Manifest(TypedDict):
    program: str
    kind: Literal["portable", "build", "compile", "link"]
    keys: list[str]
    options: list[Pattern]
    """Each argument of a portable program; a call's options as one text."""
    unless: dict[str, str]
    """Why it does not hold for a reader, or for a driver with some trait."""
    files: list[FileEntry]
    """The first is the source."""
    scopes: list[NameScope]
    words: NotRequired[list[str]]
    aliases: NotRequired[list[int]]
    """For a call, the number that a log gives each absolute folder."""
    headers: NotRequired[list[tuple[str, int]]]
    """For a compile, the name and the entry of each header that it is handed."""
