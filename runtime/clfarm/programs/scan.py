"""From a source and its options to a snapshot: following every include that could be taken."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from clfarm.errors import InputError
from clfarm.programs import directives, limits, options
from clfarm.programs.nodes import Node, Scopes, is_read_once
from clfarm.programs.paths import AnyCase, as_files_are_named, is_rooted, slashed
from clfarm.programs.program import NEWEST_VERSION, File, Program, sha256
from clfarm.programs.reading import (
    TEXT_NAME,
    Source,
    checked_text,
    inode_of,
    pyopencl_headers,
    read_source,
)
from clfarm.programs.snapshot import Snapshot
from clfarm.system import host
from clfarm.text import exact_bytes, storable


def scan(
    source: Source,
    arguments: str | Sequence[str] | None = None,
    base: Path | None = None,
    within: Path | None = None,
    *,
    any_case: bool = True,
) -> Snapshot:
    """`source` is text or a path. Relative paths start at `base`, or the working directory.

    With `within`, no file outside that folder is read, but for PyOpenCL's own headers. Without
    `any_case`, an include finds only what this system's drivers would.
    """
    parsed = options.parse(arguments)
    options.check(parsed.arguments)
    start = os.path.abspath(base) if base else os.getcwd()
    return _Scan(parsed, start, within, any_case=any_case).run(source)


def scan_to_compile_here(source: Source, arguments: Sequence[str]) -> Snapshot:
    """Also takes what the farm refuses: any option, and includes by absolute path."""
    return _Scan(options.parse(arguments), os.getcwd(), None, portable=False).run(source)


class _Scan:
    def __init__(
        self,
        parsed: options.Options,
        base: str,
        within: Path | None,
        *,
        portable: bool = True,
        any_case: bool = True,
    ) -> None:
        self._arguments, self._portable = parsed.arguments, portable
        self._base, self._within = base, within
        self._nodes: list[Node] = []
        self._numbers: dict[tuple[str, str, int | None, bool], int] = {}
        self._first: dict[tuple[str, str], Node | None] = {}
        """Each file as it was first reached, or None for a candidate that is not text."""
        self._roundabout: list[str] = []
        self._followed = 0
        self._files = self._bytes = 0
        self._real, self._resolve_folder = cache(os.path.realpath), cache(host.resolve)
        self._inode = cache(inode_of)
        self._find = cache(directives.find)
        self._any_case, self._listings = any_case, AnyCase()
        self._misspelt: dict[str, str] = {}
        """The names that found a file only by ignoring case, and that file's."""
        given = [os.path.join(base, folder) for folder in parsed.folders]
        first = {self._real(folder): folder for folder in reversed(given)}
        self._folders = [f for f in dict.fromkeys(given) if first[self._real(f)] == f]
        self._searched = [*self._folders, *pyopencl_headers()]

    def run(self, source: Source) -> Snapshot:
        if isinstance(source, str | bytes):
            self._add(Node(TEXT_NAME, self._base, checked_text(source, "the source"), 0))
        else:
            path = os.path.join(self._base, source)
            label = self._label(path)
            self._add(Node(label, os.path.dirname(path), self._read(path, label), 0))
        self._follow()
        notes = self._clock_notes() + [
            f"{name} is included, but the file is {found}; a driver on Linux would not find it"
            for name, found in self._misspelt.items()
        ]
        search: dict[str, int] = {}
        beside: Scopes = {}
        if first := next((node for node in self._nodes if node.by_macro), None):
            search, beside = self._widen()
        search, beside = self._settle(search, beside)
        if first:
            notes.append(
                f"a macro names an include in {first.label}, so the program holds every file that"
                f" it could name ({len(self._nodes) - 1}), and a change to any of them rebuilds it"
            )
        scopes: list[dict[str, int]] = []
        files = []
        raw = False
        for node in self._nodes:
            if node.by_macro and beside[node.origin] not in scopes:
                scopes.append(beside[node.origin])
            scope = scopes.index(beside[node.origin]) if node.by_macro else None
            try:
                data = node.text.encode()
            except UnicodeEncodeError:
                data, raw = exact_bytes(node.text), True
            files.append(File(sha256(data), node.includes, scope))
        texts, paths = zip(*((node.text, node.label) for node in self._nodes), strict=True)
        names = self._file_names() if directives.uses_file_name([*texts, *self._arguments]) else ()
        # The first release built these wrongly, so its binaries must not be found.
        corrected = raw or names or options.redefines_strictly(self._arguments)
        version = NEWEST_VERSION if corrected else 1
        program = Program(self._arguments, tuple(files), search, tuple(scopes), version, names)
        return Snapshot(program.identify(), program, texts, paths, tuple(notes))

    def _file_names(self) -> tuple[str, ...]:
        """For `__FILE__`: paths from the source's folder, which are alike on every machine."""
        source, *headers = self._nodes
        top = os.path.join(self._resolve_folder(source.folder), "")
        names = ["" if source.label == TEXT_NAME else os.path.basename(source.label)]
        for node in headers:
            path = os.path.join(node.folder, node.name)
            parts = Path(path.removeprefix(top)).parts
            names.append(storable("/".join(parts if path.startswith(top) else parts[-2:])))
        return tuple(names) if any(names) else ()

    def _follow(self) -> None:
        while self._followed < len(self._nodes):
            node = self._nodes[self._followed]
            self._followed += 1
            node.spelled, node.macro_keywords, node.probes_by_macro = self._find(node.text)
            node.by_macro = bool(node.macro_keywords)
            node.includes = tuple(self._resolve(node, include) for include in node.spelled)
        if any("__has_include" in argument.partition("=")[2] for argument in self._arguments):
            self._nodes[0].by_macro = self._nodes[0].probes_by_macro = True

    def _resolve(self, node: Node, include: directives.Include) -> int | None:
        name = include.name.replace("\\", "/")
        if self._portable and (name.startswith("/") or name[1:3] == ":/"):
            from clfarm.programs.macro_includes import SOURCE_SUFFIXES, absolute_include

            if node.depth < 0 and not node.label.endswith(SOURCE_SUFFIXES):
                return None
            line = node.text.count("\n", 0, include.start) + 1
            raise absolute_include(include.name, f"{node.label}:{line}")
        found = self._included(node, include, name, any_case=False)
        if found is None and self._any_case and _is_the_programs_own(node.text, include):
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
            self._misspelt[storable(name)] = self._label(found)
        return found

    def _number(
        self, path: str, depth: int, place: int | None, *, searched: bool = False
    ) -> int | None:
        """A negative depth marks a file that is only a candidate, and may not be source at all."""
        folder, name = os.path.split(path)
        file = (self._resolve_folder(folder), name)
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
        if node.text == self._nodes[0].text and is_read_once(node.text):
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

    def _settle(self, search: dict[str, int], beside: Scopes) -> tuple[dict[str, int], Scopes]:
        """Refuse what no one graph could say, and keep one node of those that mean the same."""
        spelled = (include for node in self._nodes for include in node.spelled)
        unusual = any(one.keyword in directives.PROBES or "/*" in one.name for one in spelled)
        repeats = len({node.inode for node in self._nodes}) < len(self._nodes)
        if beside or unusual or repeats:
            from clfarm.programs import macro_checks, merging
            from clfarm.programs.reach import Reach

            reach = Reach(self._nodes, self._arguments, search, beside)
            macro_checks.check(reach, self._roundabout, self._finds)
            if repeats:
                self._nodes, search, beside = merging.merged(reach)
        return search, beside

    def _finds(self, name: str, beside: str) -> object:
        folders = filter(None, [beside, *self._searched])
        return next(filter(None, (self._inode(os.path.join(f, name)) for f in folders)), None)

    def _read(self, path: str, label: str) -> str:
        if self._within:
            real = Path(self._real(path))
            allowed = (str(self._within), *pyopencl_headers())
            if not any(real.is_relative_to(self._real(folder)) for folder in allowed):
                raise InputError(f"{label} lies outside the repository", "commit a copy of it")
        return read_source(path, label)

    def _add(self, node: Node, *, counts: bool = True) -> int:
        self._nodes.append(node)
        if counts:
            self._files += 1
            self._bytes += len(node.text)
        if self._files > limits.FILES or self._bytes > limits.PROGRAM_BYTES:
            raise limits.too_large(self._nodes[0].label)
        return len(self._nodes) - 1

    def _widen(self) -> tuple[dict[str, int], Scopes]:
        """What each name finds through the folders, and beside the files that use macros."""
        from clfarm.programs import macro_includes

        self._arguments, mapped = macro_includes.map_absolute_folders(self._arguments)
        spellings = macro_includes.Spellings(self._arguments)
        listed = {name for folder in self._folders for name in macro_includes.files_under(folder)}
        listed |= {f"{a}/{name}" for a in mapped for name in macro_includes.files_under(mapped[a])}
        search: dict[str, int] = {}
        beside: Scopes = {}
        read = 0
        # New files can spell new names, so go round until none turns up.
        while read < len(self._nodes):
            for node in self._nodes[read:]:
                if self._first.get((node.folder, node.name), node) is node:
                    spellings.add(node.text)
            read = len(self._nodes)
            if self._portable and spellings.absolute:
                macro, path = next(iter(spellings.absolute.items()))
                raise macro_includes.absolute_include(path, f"macro {macro}")
            # Such a probe may be expanded in any file, and must never miss one in silence.
            probing = any(node.probes_by_macro for node in self._nodes)
            for node in self._nodes:
                node.by_macro |= probing
                if node.by_macro and node.origin not in beside:
                    beside[node.origin] = {}
                    listed |= self._in_defined_folders(spellings.defined, node.folder)
            probed = {*self._folders, *(folder for folder, _ in beside)} if probing else ()
            tokens = as_files_are_named(spellings.tokens)
            for folder in filter(os.path.isdir, probed):
                listed.update(macro_includes.pieced(folder, tokens))
            for name in sorted(listed | spellings.names()):
                found = self._add_name(name, mapped, search, beside, any_case=False)
                is_header = name.lower().endswith(macro_includes.SOURCE_SUFFIXES)
                if not found and self._any_case and is_header and not probing:
                    self._add_name(name, mapped, search, beside, any_case=True)
            self._follow()
        self._roundabout = [n for n in spellings.roundabout() if n.split("/")[0] not in mapped]
        return search, beside

    def _add_name(
        self,
        name: str,
        mapped: dict[str, str],
        search: dict[str, int],
        beside: Scopes,
        *,
        any_case: bool,
    ) -> bool:
        """Note in `search` and `beside` what a macro's name finds, and say whether it finds any."""
        alias, _, inside = name.partition("/")
        number = (
            self._candidate(mapped[alias], inside, None, any_case=any_case)
            if alias in mapped
            else self._search(name, -1, any_case=any_case)
        )
        found = number is not None
        if number is not None:
            search[name] = number
        for (folder, place), scope in beside.items():
            number = self._candidate(folder, name, place, any_case=any_case)
            found |= number is not None
            if number is not None and number != search.get(name):
                scope[name] = number
        return found

    def _candidate(
        self, folder: str, name: str, place: int | None, *, any_case: bool
    ) -> int | None:
        path = self._locate(folder, name, any_case=any_case)
        return self._number(path, -1, place) if path else None

    def _in_defined_folders(self, values: list[str], folder: str) -> set[str]:
        from clfarm.programs import macro_includes

        names = {
            macro_includes.usable_name(f"{value}/{name}")
            for value in values
            if value and not is_rooted(value)
            for start in (folder, *self._folders)
            if os.path.isdir(os.path.join(start, value))
            for name in macro_includes.files_under(os.path.join(start, value))
        }
        return set(filter(None, names))

    def _clock_notes(self) -> list[str]:
        return [
            f"{node.label} uses {macro}, which will keep the value that it had on the farm"
            for node in self._nodes
            if (macro := directives.clock_macro(node.text))
        ]

    def _label(self, path: str) -> str:
        return storable(slashed(os.path.normpath(path).removeprefix(self._base + os.sep)))


def _is_the_programs_own(text: str, include: directives.Include) -> bool:
    """Whether it must mean a file of the program, and so may find one in another case.

    A probe tells what this system has, and `<math.h>` under a condition is for the host's compiler.
    """
    from clfarm.programs.driver_reading import COMPILER_HEADER

    if include.keyword in directives.PROBES or re.fullmatch(COMPILER_HEADER, include.name):
        return False
    return include.quoted or directives.depth_at(text, include) == bool(directives.guard(text))
