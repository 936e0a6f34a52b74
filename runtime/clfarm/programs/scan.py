"""From a source and its options to a snapshot: following every include that could be taken."""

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


def scan_to_compile_here(source: Source, arguments: Sequence[str]) -> Snapshot:
    """Also takes what the farm refuses: any option, and includes by absolute path."""
    return _Scan(options.parse(arguments), os.getcwd(), None, portable=False).run(source)


class _Node:
    def __init__(self, label: str, folder: str, text: str, depth: int) -> None:
        # Interned, so that the variants of a program share their texts.
        self.label, self.folder, self.text, self.depth = label, folder, sys.intern(text), depth
        self.includes: tuple[int | None, ...] = ()
        self.by_macro = self.probes_by_macro = False
        self.found_in: int | None = None
        """Which of the folders had it, for `#include_next`."""


class _Scan:
    def __init__(
        self, parsed: options.Options, base: str, within: Path | None, *, portable: bool = True
    ) -> None:
        self._arguments, self._portable = parsed.arguments, portable
        self._base, self._within = base, within
        self._nodes: list[_Node] = []
        self._numbers: dict[tuple[str, str, int | None], int | None] = {}
        self._followed = 0
        self._bytes = 0
        self._real = cache(os.path.realpath)
        self._is_file = cache(os.path.isfile)
        given = [os.path.join(base, folder) for folder in parsed.folders]
        first = {self._real(folder): folder for folder in reversed(given)}
        self._folders = [f for f in dict.fromkeys(given) if first[self._real(f)] == f]
        self._searched = [*self._folders, *_pyopencl_headers()]
        self._once: dict[str, int] = {}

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
            includes, node.by_macro, node.probes_by_macro = directives.find(node.text)
            node.includes = tuple(self._resolve(node, include) for include in includes)

    def _resolve(self, node: _Node, include: directives.Include) -> int | None:
        name = include.name.replace("\\", "/")
        depth = max(node.depth, 0) + 1
        if self._portable and (name.startswith("/") or name[1:3] == ":/"):
            from clfarm.programs.macro_includes import SOURCE_SUFFIXES, absolute_include

            if node.depth < 0 and not node.label.endswith(SOURCE_SUFFIXES):
                return None
            line = node.text.count("\n", 0, include.start) + 1
            raise absolute_include(include.name, f"{node.label}:{line}")
        if include.keyword.endswith("_next") and node.found_in is not None:
            return self._search(name, depth, node.found_in + 1)
        if include.quoted and self._is_file(path := os.path.join(node.folder, name)):
            return self._number(path, depth)
        return self._search(name, depth)

    def _search(self, name: str, depth: int, start: int = 0) -> int | None:
        for place in range(start, len(self._searched)):
            if self._is_file(path := os.path.join(self._searched[place], name)):
                return self._number(path, depth, place)
        return None

    def _number(self, path: str, depth: int, found_in: int | None = None) -> int | None:
        """A negative depth marks a file that is only a candidate, and may not be source at all."""
        folder, name = os.path.split(path)
        anyhow, thus = (self._real(folder), name, -1), (self._real(folder), name, found_in)
        for key in (anyhow, thus):
            if key in self._numbers and (self._numbers[key] is not None or depth < 0):
                return self._numbers[key]
        label = self._label(path)
        if depth > limits.INCLUDE_DEPTH:
            raise InputError(
                f"{label} is nested past the limit of {limits.INCLUDE_DEPTH} includes",
                "include it from a file nearer the source",
            )
        try:
            node = _Node(label, anyhow[0], self._read(path, label), depth)
        except InputError:
            if depth >= 0:
                raise
            self._numbers[anyhow] = None
            return None
        node.found_in = found_in
        # How a file was found matters only to its `#include_next`.
        key = thus if "include_next" in node.text else anyhow
        self._numbers[key] = number = self._same_or_added(node, path)
        return number

    def _same_or_added(self, node: _Node, path: str) -> int:
        """`#pragma once` needs one file to stay one, through links, and when it is the source."""
        if "once" not in node.text or not re.search(r"pragma\s+once", node.text):
            return self._add(node)
        if node.text == self._nodes[0].text:
            return 0
        if self._real(path) not in self._once:
            self._once[self._real(path)] = self._add(node)
        return self._once[self._real(path)]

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
        from clfarm.programs import macro_includes

        self._arguments, mapped = macro_includes.map_absolute_folders(self._arguments)
        spellings = macro_includes.Spellings(self._arguments)
        listed = {name for folder in self._folders for name in macro_includes.files_under(folder)}
        listed |= {f"{a}/{name}" for a in mapped for name in macro_includes.files_under(mapped[a])}
        search: dict[str, int] = {}
        beside: dict[str, dict[str, int]] = {}
        read = 0
        # New files can spell new names, so go round until none turns up.
        while read < len(self._nodes):
            for node in self._nodes[read:]:
                spellings.add(node.text)
            read = len(self._nodes)
            if self._portable and spellings.absolute:
                macro, path = next(iter(spellings.absolute.items()))
                raise macro_includes.absolute_include(path, f"macro {macro}")
            # Such a probe may be expanded in any file, and must never miss one in silence.
            probing = any(node.probes_by_macro for node in self._nodes)
            for node in self._nodes:
                node.by_macro |= probing
                if node.by_macro and node.folder not in beside:
                    beside[node.folder] = {}
                    listed |= self._in_defined_folders(spellings.defined, node.folder)
            listed.update(name for folder in beside if probing for name in spellings.pieced(folder))
            for name in sorted(listed | spellings.names()):
                alias, _, inside = name.partition("/")
                number = (
                    self._candidate(os.path.join(mapped[alias], inside))
                    if alias in mapped
                    else self._search(name, -1)
                )
                if number is not None:
                    search[name] = number
                for folder, scope in beside.items():
                    number = self._candidate(os.path.join(folder, name))
                    if number is not None and number != search.get(name):
                        scope[name] = number
            self._follow()
        return search, beside

    def _candidate(self, path: str) -> int | None:
        return self._number(path, -1) if self._is_file(path) else None

    def _in_defined_folders(self, values: list[str], folder: str) -> set[str]:
        from clfarm.programs import macro_includes

        names = {
            macro_includes.usable_name(f"{value}/{name}")
            for value in values
            if value and not os.path.isabs(value)
            for start in (folder, *self._folders)
            if os.path.isdir(os.path.join(start, value))
            for name in macro_includes.files_under(os.path.join(start, value))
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
