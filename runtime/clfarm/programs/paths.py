"""Paths in sources and options, which may have been written on another system."""

import os
import re
from collections.abc import Collection, Container, Sequence
from functools import cache

from clfarm.system import host
from clfarm.text import storable

DRIVE = r"[A-Za-z]:[/\\]"
ALIAS = "clfarm_folder_"
"""With a number after it, this stands in options for the absolute path of a folder."""


def slashed(path: str) -> str:
    """A path of this system, as every system shows it."""
    return path.replace(os.sep, "/")


def shown(path: str, base: str) -> str:
    """An absolute path as messages and logs give it: from `base`, if it lies there."""
    return storable(slashed(os.path.normpath(path).removeprefix(os.path.join(base, ""))))


def is_rooted(path: str) -> bool:
    """Whether this system takes it from a root or a drive, whichever folder it is joined to."""
    return slashed(path).startswith("/") or bool(os.path.splitdrive(path)[0])


def can_be_written(name: str) -> bool:
    """Whether this system takes each step of a relative path as it is written."""
    return all(step == ".." or host.is_file_name(step) for step in name.split("/"))


class RealPaths:
    """Resolves each path once, as that takes a system call for every step of it."""

    def __init__(self) -> None:
        self.real = cache(os.path.realpath)
        self.resolve = self.real if host.HAS_SYMLINKS else cache(host.resolve)
        """As `host.resolve`."""

    def distinct(self, folders: Sequence[str]) -> list[str]:
        """The `-I` folders that a compiler searches: only the first path to each."""
        if len(folders) < 2:
            return list(folders)
        first: dict[str, str] = {}
        for folder in folders:
            first.setdefault(self.real(folder), folder)
        return list(first.values())


class AnyCaseWords:
    def __init__(self, words: Collection[str]) -> None:
        self._words = {word.lower() for word in words}

    def __contains__(self, word: object) -> bool:
        return str(word).lower() in self._words


def as_files_are_named(words: Collection[str]) -> Container[str]:
    """The words, ignoring case if this system's file names do."""
    return AnyCaseWords(words) if host.IGNORES_CASE else words


class AnyCase:
    """Finds a file as Windows does. It lists each folder once."""

    def __init__(self) -> None:
        self._listing = cache(_listing)

    def find(self, folder: str, name: str) -> str | None:
        """The path with the letters that it has on disk. None if there is none, or several."""
        for step in re.split(r"[/\\]+", name):
            if step not in ("", ".", ".."):
                alike = self._listing(folder).get(step.lower(), [])
                if step not in alike and len(alike) != 1:
                    return None
                step = step if step in alike else alike[0]
            folder = os.path.join(folder, step)
        return folder


def _listing(folder: str) -> dict[str, list[str]]:
    try:
        names = os.listdir(folder)
    except (OSError, ValueError):
        return {}
    listing: dict[str, list[str]] = {}
    for name in names:
        listing.setdefault(name.lower(), []).append(name)
    return listing
