"""From a source and its options to a snapshot: following every include that could be taken."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from clfarm.errors import InputError
from clfarm.programs import directives, limits, options
from clfarm.programs.program import File, Program, sha256
from clfarm.programs.reading import checked_text, read_source
from clfarm.programs.snapshot import Snapshot
from clfarm.text import storable

Source = str | bytes | os.PathLike[str]

TEXT_NAME = "<source>"
_SOURCE_SUFFIXES = (".cl", ".h", ".clh", ".hpp", ".inc", ".c")


def scan(
    source: Source,
    arguments: str | Sequence[str] | None = None,
    base: Path | None = None,
    within: Path | None = None,
) -> Snapshot:
    """`source` is text or a path. Relative paths start at `base`, or the working directory.

    With `within`, no file outside that folder is read, but for PyOpenCL's own headers.
    """
    parsed = options.parse(arguments)
    options.check(parsed.arguments)
    return _Scan(parsed, os.path.abspath(base) if base else os.getcwd(), within).run(source)


class _Node:
    def __init__(self, label: str, folder: str, text: str, depth: int) -> None:
        # Interned, so that the variants of a program share their texts.
        self.label, self.folder, self.text, self.depth = label, folder, sys.intern(text), depth
        self.includes: tuple[int | None, ...] = ()
        self.by_macro = False


class _Scan:
    def __init__(self, parsed: options.Options, base: str, within: Path | None) -> None:
        self._arguments = parsed.arguments
        self._base, self._within = base, within
        self._folders = [os.path.join(base, folder) for folder in parsed.folders]
        self._nodes: list[_Node] = []
        self._numbers: dict[tuple[str, str], int | None] = {}
        self._followed = 0
        self._bytes = 0
        self._real = cache(os.path.realpath)
        self._is_file = cache(os.path.isfile)

    def run(self, source: Source) -> Snapshot:
        if isinstance(source, str | bytes):
            self._add(_Node(TEXT_NAME, self._base, checked_text(source, "the source"), 0))
        else:
            path = os.path.join(self._base, source)
            label = self._label(path)
            self._add(_Node(label, os.path.dirname(path), self._read(path, label), 0))
        self._follow()
        notes = self._clock_notes()
        search: dict[str, int] = {}
        beside: dict[str, dict[str, int]] = {}
        if first := next((node for node in self._nodes if node.by_macro), None):
            search, beside = self._widen()
            notes.append(
                f"a macro names an include in {first.label}, so the program holds every file that"
                f" it could name ({len(self._nodes) - 1}), and a change to any of them rebuilds it"
            )
        scopes: list[dict[str, int]] = []
        files = []
        for node in self._nodes:
            if node.by_macro and beside[node.folder] not in scopes:
                scopes.append(beside[node.folder])
            scope = scopes.index(beside[node.folder]) if node.by_macro else None
            files.append(File(sha256(node.text.encode()), node.includes, scope))
        program = Program(self._arguments, tuple(files), search, tuple(scopes))
        texts, paths = zip(*((node.text, node.label) for node in self._nodes), strict=True)
        return Snapshot(program.identify(), program, texts, paths, tuple(notes))

    def _follow(self) -> None:
        while self._followed < len(self._nodes):
            node = self._nodes[self._followed]
            self._followed += 1
            includes, node.by_macro = directives.find(node.text)
            node.includes = tuple(self._resolve(node, include) for include in includes)

    def _resolve(self, node: _Node, include: directives.Include) -> int | None:
        name = include.name.replace("\\", "/")
        if name.startswith("/") or name[1:3] == ":/":
            from clfarm.programs.widening import absolute_include

            if node.depth < 0 and not node.label.endswith(_SOURCE_SUFFIXES):
                return None
            line = node.text.count("\n", 0, include.start) + 1
            raise absolute_include(include.name, f"{node.label}:{line}")
        folders = [*self._folders, *_pyopencl_headers()]
        if include.keyword.endswith("_next"):
            here = os.path.join(self._base, node.label)
            own = (
                n for n, f in enumerate(folders) if here.startswith(os.path.normpath(f) + os.sep)
            )
            folders = folders[next(own, -1) + 1 :]
        elif include.quoted:
            folders.insert(0, node.folder)
        path = self._first(folders, name)
        return None if path is None else self._number(path, max(node.depth, 0) + 1)

    def _first(self, folders: Sequence[str], name: str) -> str | None:
        return next(filter(self._is_file, (os.path.join(f, name) for f in folders)), None)

    def _number(self, path: str, depth: int) -> int | None:
        """A negative depth marks a file that is only a candidate, and may not be source at all."""
        folder, name = os.path.split(path)
        key = (self._real(folder), name)
        if key not in self._numbers or (self._numbers[key] is None and depth >= 0):
            label = self._label(path)
            if depth > limits.INCLUDE_DEPTH:
                raise InputError(
                    f"{label} is nested past the limit of {limits.INCLUDE_DEPTH} includes",
                    "include it from a file nearer the source",
                )
            try:
                text = self._read(path, label)
            except InputError:
                if depth >= 0:
                    raise
                self._numbers[key] = None
            else:
                self._numbers[key] = self._add(_Node(label, key[0], text, depth))
        return self._numbers[key]

    def _read(self, path: str, label: str) -> str:
        if self._within:
            real = Path(self._real(path))
            allowed = (str(self._within), *_pyopencl_headers())
            if not any(real.is_relative_to(self._real(folder)) for folder in allowed):
                raise InputError(f"{label} lies outside the repository", "commit a copy of it")
        return read_source(path, label)

    def _add(self, node: _Node) -> int:
        self._nodes.append(node)
        self._bytes += len(node.text)
        if len(self._nodes) > limits.FILES or self._bytes > limits.PROGRAM_BYTES:
            raise InputError(
                f"{self._nodes[0].label} reaches more than the limit of {limits.FILES:,} files"
                f" or {limits.PROGRAM_BYTES // 2**20} MiB",
                "split the program, or name -I folders that hold only headers",
            )
        return len(self._nodes) - 1

    def _widen(self) -> tuple[dict[str, int], dict[str, dict[str, int]]]:
        """What each name finds through the folders, and beside the files that use macros."""
        from clfarm.programs import widening

        self._arguments, mapped = widening.map_absolute_folders(self._arguments)
        spellings = widening.Spellings(self._arguments)
        fixed = {
            f"{alias}/{name}": os.path.join(folder, name)
            for alias, folder in mapped.items()
            for name in widening.files_under(folder)
        }
        listed = {name for folder in self._folders for name in widening.files_under(folder)}
        folders = [*self._folders, *_pyopencl_headers()]
        search: dict[str, int] = {}
        beside: dict[str, dict[str, int]] = {}
        read = 0
        # New files can spell new names, so go round until none turns up.
        while read < len(self._nodes):
            for node in self._nodes[read:]:
                spellings.add(node.text)
                if node.by_macro and node.folder not in beside:
                    beside[node.folder] = {}
                    listed |= self._in_defined_folders(spellings.defined, node.folder)
            read = len(self._nodes)
            for name in sorted(listed | fixed.keys() | spellings.names()):
                alias, _, inside = name.partition("/")
                path = fixed.get(name) or self._first(folders, name)
                if alias in mapped and not path:
                    path = self._first([mapped[alias]], inside)
                if path and (number := self._number(path, -1)) is not None:
                    search[name] = number
                for folder, scope in beside.items():
                    path = self._first([folder], name)
                    number = self._number(path, -1) if path else None
                    if number is not None and number != search.get(name):
                        scope[name] = number
            self._follow()
        return search, beside

    def _in_defined_folders(self, values: list[str], folder: str) -> set[str]:
        from clfarm.programs import widening

        names = {
            widening.usable_name(f"{value}/{name}")
            for value in values
            if value and not os.path.isabs(value)
            for start in (folder, *self._folders)
            if os.path.isdir(os.path.join(start, value))
            for name in widening.files_under(os.path.join(start, value))
        }
        return set(filter(None, names))

    def _clock_notes(self) -> list[str]:
        return [
            f"{node.label} uses {match[0]}, which will keep the value that it had on the farm"
            for node in self._nodes
            if "__DATE" in node.text or "__TIME" in node.text
            if (match := re.search(r"\b__(DATE|TIME|TIMESTAMP)__\b", directives.code(node.text)))
        ]

    def _label(self, path: str) -> str:
        return storable(os.path.normpath(path).removeprefix(self._base + os.sep))


@cache
def _pyopencl_headers() -> tuple[str, ...]:
    # Found without importing PyOpenCL, which is slow and which the command line has no use for.
    spec = importlib.util.find_spec("pyopencl")
    return (os.path.join(os.path.dirname(spec.origin), "cl"),) if spec and spec.origin else ()
