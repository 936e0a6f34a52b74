"""The files that a source can reach, found by following every include that could be taken."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from clfarm.errors import InputError
from clfarm.programs import directives, limits
from clfarm.programs.nodes import Node, is_read_once
from clfarm.programs.paths import AnyCase, RealPaths, is_rooted, shown
from clfarm.programs.reading import (
    TEXT_NAME,
    Source,
    checked_text,
    inode_of,
    pyopencl_headers,
    read_source,
)
from clfarm.system import host
from clfarm.text import storable


class IncludeGraph:
    """Its first node is the source. Nodes are only ever added, so each keeps its number."""

    def __init__(
        self,
        folders: Sequence[str],
        base: str,
        within: Path | None = None,
        *,
        portable: bool = True,
        any_case: bool = True,
    ) -> None:
        self.portable, self.any_case = portable, any_case
        self.nodes: list[Node] = []
        self.misspelt: dict[str, str] = {}
        """The names that found a file only by ignoring case, and that file's."""
        self._base, self._within = base, within
        self._numbers: dict[tuple[str, str, int | None, bool], int] = {}
        self._first: dict[tuple[str, str], Node | None] = {}
        """Each file as it was first reached, or None for a candidate that is not text."""
        self._followed = 0
        self._files = self._bytes = 0
        self._paths = RealPaths()
        self._inode = cache(inode_of)
        self._find = cache(directives.find)
        self._listings = AnyCase()
        self.folders = self._paths.distinct([os.path.join(base, folder) for folder in folders])
        self._searched = [*self.folders, *pyopencl_headers()]

    def add_source(self, source: Source) -> None:
        if isinstance(source, str | bytes):
            self._add(Node(TEXT_NAME, self._base, checked_text(source, "the source"), 0))
        else:
            path = os.path.join(self._base, source)
            label = self._label(path)
            self._add(Node(label, os.path.dirname(path), self._read(path, label), 0))
        self.follow()

    def follow(self) -> None:
        """Resolve the includes of the nodes that are new, and of those that they add."""
        while self._followed < len(self.nodes):
            node = self.nodes[self._followed]
            self._followed += 1
            node.spelled, node.macro_keywords, node.probes_by_macro = self._find(node.text)
            node.by_macro = bool(node.macro_keywords)
            node.includes = tuple(self._resolve(node, include) for include in node.spelled)

    def add_searched(self, name: str, *, any_case: bool) -> int | None:
        """The number of the candidate that a macro's name finds through the folders."""
        return self._search(name, -1, any_case=any_case)

    def add_beside(
        self, folder: str, name: str, place: int | None, *, any_case: bool
    ) -> int | None:
        """The number of the candidate that a macro's name finds in this one folder."""
        path = self._locate(folder, name, any_case=any_case)
        return self._number(path, -1, place) if path else None

    def is_first(self, node: Node) -> bool:
        """False for a file that had been reached before, in another way."""
        return self._first.get((node.folder, node.name), node) is node

    def inode_found(self, name: str, beside: str) -> object:
        folders = filter(None, [beside, *self._searched])
        return next(filter(None, (self._inode(os.path.join(f, name)) for f in folders)), None)

    def _resolve(self, node: Node, include: directives.Include) -> int | None:
        name = include.name.replace("\\", "/")
        if self.portable and (name.startswith("/") or name[1:3] == ":/"):
            from clfarm.programs.macro_includes import SOURCE_SUFFIXES, absolute_include

            if node.depth < 0 and not node.label.endswith(SOURCE_SUFFIXES):
                return None
            line = node.text.count("\n", 0, include.start) + 1
            raise absolute_include(include.name, f"{node.label}:{line}")
        found = self._included(node, include, name, any_case=False)
        if found is None and self.any_case and _is_the_programs_own(node.text, include):
            return self._included(node, include, name, any_case=True)
        return found

    def _included(
        self, node: Node, include: directives.Include, name: str, *, any_case: bool
    ) -> int | None:
        depth = max(node.depth, 0) + 1
        if (
            include.keyword.endswith("_next")
            and node.place is not None
            # While it expands a macro, Clang has no place to go on from.
            and not directives.enclosing_macro(node.text, include)
        ):
            return self._search(name, depth, node.place + 1, any_case=any_case)
        if include.quoted and (path := self._locate(node.folder, name, any_case=any_case)):
            return self._number(path, depth, None if is_rooted(name) else node.place)
        return self._search(name, depth, any_case=any_case)

    def _search(self, name: str, depth: int, start: int = 0, *, any_case: bool) -> int | None:
        for place in range(start, len(self._searched)):
            if path := self._locate(self._searched[place], name, any_case=any_case):
                return self._number(path, depth, place, searched=True)
        return None

    def _locate(self, folder: str, name: str, *, any_case: bool) -> str | None:
        """A file's path. It has the letters that it has on disk, so both systems give one id."""
        exact = path if self._inode(path := os.path.join(folder, name)) else None
        if is_rooted(name) or not (host.IGNORES_CASE if exact else any_case):
            return exact
        found = self._listings.find(folder, name)
        if not found or not self._inode(found):
            return exact
        if self._label(found) != self._label(os.path.join(folder, name.replace("\\", "/"))):
            self.misspelt[storable(name)] = self._label(found)
        return found

    def _number(
        self, path: str, depth: int, place: int | None, *, searched: bool = False
    ) -> int | None:
        """A negative depth marks a file that is only a candidate, and may not be source at all."""
        folder, name = os.path.split(path)
        file = (self._paths.resolve(folder), name)
        key = (*file, place, searched)
        if key in self._numbers:
            return self._numbers[key]
        if first := self._first.get(file):
            node = Node(first.label, first.folder, first.text, first.depth)
        elif file in self._first and depth < 0:
            return None
        elif new := self._open(path, file[0], depth):
            node = self._first[file] = new
        else:
            self._first[file] = None
            return None
        node.name, node.inode, node.place, node.searched = name, self._inode(path), place, searched
        # `#pragma once` needs the source to stay one file, though it may have come as text.
        if node.text == self.nodes[0].text and is_read_once(node.text):
            self._numbers[key] = 0
        else:
            self._numbers[key] = self._add(node, counts=not first)
        return self._numbers[key]

    def _open(self, path: str, folder: str, depth: int) -> Node | None:
        label = self._label(path)
        if depth > limits.INCLUDE_DEPTH:
            raise InputError(
                f"{label} is nested past the limit of {limits.INCLUDE_DEPTH} includes",
                "include it from a file nearer the source",
            )
        try:
            return Node(label, folder, self._read(path, label), depth)
        except InputError:
            if depth >= 0:
                raise
            return None

    def _read(self, path: str, label: str) -> str:
        if self._within:
            real = Path(self._paths.real(path))
            allowed = (str(self._within), *pyopencl_headers())
            if not any(real.is_relative_to(self._paths.real(folder)) for folder in allowed):
                raise InputError(f"{label} lies outside the repository", "commit a copy of it")
        return read_source(path, label)

    def _add(self, node: Node, *, counts: bool = True) -> int:
        self.nodes.append(node)
        if counts:
            self._files += 1
            self._bytes += len(node.text)
        if self._files > limits.FILES or self._bytes > limits.PROGRAM_BYTES:
            raise limits.too_large(self.nodes[0].label)
        return len(self.nodes) - 1

    def _label(self, path: str) -> str:
        return shown(path, self._base)


def _is_the_programs_own(text: str, include: directives.Include) -> bool:
    """Whether it must mean a file of the program, and so may find one in another case.

    A probe tells what this system has, and `<math.h>` under a condition is for the host's compiler.
    """
    from clfarm.programs.driver_reading import COMPILER_HEADER

    if include.keyword in directives.PROBES or re.fullmatch(COMPILER_HEADER, include.name):
        return False
    return include.quoted or directives.depth_at(text, include) == bool(directives.guard(text))
