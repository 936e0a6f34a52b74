"""Checking a portable program's manifest against the disk. clfarm_headers.c does the same in C."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from clfarm.errors import InputError
from clfarm.programs.manifests.manifest import Manifest, NameScope, Probe, Where
from clfarm.programs.options import Options
from clfarm.programs.paths import DRIVE, as_files_are_named, is_rooted, slashed
from clfarm.programs.program import sha256
from clfarm.programs.reading import checked_text, inode_of, pyopencl_headers, read_bytes
from clfarm.system import host
from clfarm.text import exact_bytes, storable

_GAP = rf"((?:/|{DRIVE}).*?)"
_Found = tuple[str, int | None]
"""A path, and the searched folder after which `#include_next` goes on."""


class _Visit(NamedTuple):
    entry: int
    inode: object
    folder: object
    place: int | None


class ManifestCheck:
    """For one build. Each file is read once, however many manifests name it."""

    def __init__(self, source_path: str | None, parsed: Options) -> None:
        """`source_path` is None for text, which lies in the working directory."""
        self._source, self._arguments = source_path, parsed.arguments
        self._inode, self._hash, self._real = cache(inode_of), cache(_hash), cache(os.path.realpath)
        self._resolve = cache(host.resolve)
        first = {self._real(folder): folder for folder in reversed(parsed.folders)}
        own = (folder for folder in dict.fromkeys(parsed.folders) if folder in first.values())
        self._folders = [*own, *pyopencl_headers()]

    def paths(self, manifest: Manifest) -> dict[int, str] | None:
        """Where its headers lie, by their numbers in the program. None if it does not hold."""
        if manifest["kind"] != "portable" or "python" in manifest["unless"]:
            return None
        if (absolute := _absolute_folders(manifest, self._arguments)) is None:
            return None
        self._manifest, self._absolute = manifest, absolute
        paths, visits, scopes = dict[int, str](), dict[_Visit, None](), set()
        waiting: list[tuple[int, _Found]] = [(0, (self._source or "", None))]
        while waiting:
            at, (path, place) = waiting.pop()
            entry, folder = manifest["files"][at], os.path.dirname(path)
            visit = _Visit(at, path and self._inode(path), self._resolve(folder), place)
            if visit in visits:
                continue
            if visits and not any(
                self._hash(path, raw) in entry["hashes"] for raw in (True, False)
            ):
                return None
            visits[visit] = None
            paths.setdefault(entry["file"], storable(_shown(path)))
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
        return None if self._links_differ(list(visits)) else paths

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
        from clfarm.programs.macro_includes import pieced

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
    """What stands where the manifest's options have a gap. None if the options are others."""
    folders: list[str] = []
    for pattern, argument in zip(manifest["options"], arguments, strict=False):
        if [argument] != pattern:
            if not (match := re.fullmatch(_GAP.join(map(re.escape, pattern)), argument)):
                return None
            folders += match.groups()
    complete = len(arguments) == len(manifest["options"])
    found = all(is_rooted(folder) and os.path.isdir(folder) for folder in folders)
    return folders if complete and found else None


def _hash(path: str, raw: bool) -> str | None:
    """Most files are saved as the id has them, and need no decoding."""
    try:
        data = read_bytes(path, path)
        return sha256(data if raw else exact_bytes(checked_text(data, path)))
    except InputError:
        return None


def _shown(path: str) -> str:
    return slashed(os.path.abspath(path).removeprefix(os.path.join(os.getcwd(), "")))
