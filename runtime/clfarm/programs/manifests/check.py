"""Checking a portable program's manifest against the disk. clfarm_headers.c does the same in C."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from clfarm.errors import InputError
from clfarm.hashing import file_sha256, sha256
from clfarm.programs import options
from clfarm.programs.paths import DRIVE, RealPaths, as_files_are_named, is_rooted
from clfarm.programs.reading import inode_of, pyopencl_headers, read_source
from clfarm.text import exact_bytes

if TYPE_CHECKING:
    from clfarm.programs.manifests.manifest import Manifest, NameScope, Probe, Where

_GAP = rf"((?:/|{DRIVE}).*?)"
_Found = tuple[str, int | None]
"""A path, and the searched folder after which `#include_next` goes on."""


class _Visit:
    """An entry of the manifest, as it was found on disk."""

    def __init__(self, entry: int, inode: object, folder: str) -> None:
        self.entry, self.inode, self.folder = entry, inode, folder


class ManifestCheck:
    """For one build. Each file is read once, however many manifests name it."""

    def __init__(self, source_path: str | None, parsed: options.Options) -> None:
        """`source_path` is None for text, which lies in the working directory."""
        self._source, self._arguments = source_path, parsed.arguments
        self._inode, self._hash, self._paths = cache(inode_of), cache(_hash), RealPaths()
        self._folders = [*self._paths.distinct(parsed.folders), *pyopencl_headers()]

    def paths(self, manifest: Manifest) -> dict[int, str] | None:
        """Where its headers lie, by their numbers in the program. None if it does not hold."""
        if manifest["kind"] != "portable" or "python" in manifest["unless"]:
            return None
        if (absolute := _absolute_folders(manifest, self._arguments)) is None:
            return None
        self._manifest, self._absolute = manifest, absolute
        paths, visits, scopes = dict[int, str](), dict[object, _Visit](), set()
        waiting: list[tuple[int, _Found]] = [(0, (self._source or "", None))]
        while waiting:
            at, (path, place) = waiting.pop()
            entry, folder = manifest["files"][at], os.path.dirname(path)
            visit = _Visit(at, path and self._inode(path), self._paths.resolve(folder))
            if (key := (at, visit.inode, visit.folder, place)) in visits:
                continue
            if visits and not any(
                self._hash(path, raw) in entry["hashes"] for raw in (True, False)
            ):
                return None
            visits[key] = visit
            paths.setdefault(entry["file"], path)
            probes: list[Probe] = list(entry["probes"])
            for number in entry.get("scopes", ()):
                if (number, visit.folder, place) not in scopes:
                    scopes.add((number, visit.folder, place))
                    probes += manifest["scopes"][number]["probes"]
                    if self._has_new_name(manifest["scopes"][number], folder):
                        return None
            for name, where, target in probes:
                found = self._find(name, where, folder, place)
                if (found is None) != (target is None):
                    return None
                if found and target is not None:
                    waiting.append((target, found))
        return None if self._links_differ(list(visits.values())) else paths

    def _places(self, where: Where, beside: str, place: int | None) -> Iterator[_Found]:
        if isinstance(where, int):
            yield self._absolute[where], None
        elif where == "working":
            yield "", None
        elif where.endswith("next") and place is not None:
            yield from ((folder, at) for at, folder in enumerate(self._folders) if at > place)
        else:
            if where.startswith("quoted"):
                yield beside, place
            yield from ((folder, at) for at, folder in enumerate(self._folders))

    def _find(self, name: str, where: Where, beside: str, place: int | None) -> _Found | None:
        found = ((os.path.join(f, name), at) for f, at in self._places(where, beside, place))
        return next((one for one in found if self._inode(one[0])), None)

    def _has_new_name(self, scope: NameScope, beside: str) -> bool:
        if not scope["listed"]:
            return False
        from clfarm.programs.pasted_names import pieced

        known, words = {name for name, _, _ in scope["probes"]}, set(self._manifest["words"])
        tokens = as_files_are_named(words)
        folders = {f for where, _ in scope["listed"] for f, _ in self._places(where, beside, None)}
        listed = (folder or "." for folder in folders if os.path.isdir(folder or "."))
        return not all(known.issuperset(pieced(folder, tokens)) for folder in listed)

    def _links_differ(self, visits: Sequence[_Visit]) -> bool:
        """Whether a file that was one is now two, or the reverse, where a compiler can tell."""
        files = self._manifest["files"]
        groups: list[Callable[[_Visit], object]] = [lambda v: v.inode, lambda v: v.entry]
        for key in groups:
            first: dict[object, _Visit] = {}
            for visit in visits:
                other, entry = first.setdefault(key(visit), visit), files[visit.entry]
                if (visit.inode == other.inode) != (visit.entry == other.entry):
                    # Clang looks beside the path by which it first met a file.
                    moved = visit.entry != other.entry and visit.folder != other.folder
                    if entry.get("once") or (moved and (entry["probes"] or "scopes" in entry)):
                        return True
        return False


def _absolute_folders(manifest: Manifest, arguments: Sequence[str]) -> list[str] | None:
    """What stands where the manifest's options have a gap. None if the options are others.

    The scan that made the manifest has accepted its options, so only the gaps need checking.
    """
    folders: list[str] = []
    for pattern, argument in zip(manifest["options"], arguments, strict=False):
        if [argument] != pattern:
            if not (match := re.fullmatch(_GAP.join(map(re.escape, pattern)), argument)):
                return None
            options.check([argument])
            folders += match.groups()
    options.check_size(arguments)
    complete = len(arguments) == len(manifest["options"])
    found = all(is_rooted(folder) and os.path.isdir(folder) for folder in folders)
    return folders if complete and found else None


def _hash(path: str, raw: bool) -> str | None:
    """Most files are saved as the id has them, and need no decoding."""
    try:
        return file_sha256(path) if raw else sha256(exact_bytes(read_source(path, path)))
    except (InputError, OSError):
        return None
