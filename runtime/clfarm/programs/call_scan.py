"""From an application's call to a snapshot with every file that any driver's search could find."""

import os
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from clfarm.errors import InputError
from clfarm.hashing import sha256
from clfarm.programs import call_options, directives, limits, macro_includes, pasted_names
from clfarm.programs.call import Call, Directory, Kind
from clfarm.programs.paths import ALIAS, as_files_are_named, is_rooted, slashed
from clfarm.programs.program import NEWEST_VERSION, File, Program
from clfarm.programs.reading import TEXT_NAME, read_bytes, scannable
from clfarm.programs.snapshot import Snapshot
from clfarm.system import host
from clfarm.text import exact_bytes, exact_text, storable

Headers = Sequence[tuple[bytes, bytes]]
"""The name and the text of each header that a compile was handed."""


def scan_call(
    kind: Kind, source: bytes, options: bytes, folder: str, headers: Headers = ()
) -> Snapshot:
    """`folder` is the application's working directory."""
    scan = _CallScan(folder, exact_text(options), source, headers, named=False)
    if scan.aliases and directives.uses_file_name([*scan.texts, scan.options]):
        scan = _CallScan(folder, exact_text(options), source, headers, named=True)
    return scan.snapshot(kind)


def linked(options: bytes, inputs: Sequence[Snapshot]) -> Snapshot:
    """`inputs` are the snapshots of compiles, or of links that made a library."""
    parts = tuple(filter(None, (one.program.call for one in inputs)))
    files = {
        file.sha256: (text, path)
        for one in inputs
        for file, text, path in zip(one.program.files, one.texts, one.paths, strict=True)
    }
    return _snapshot(Call("link", options.decode("latin-1"), inputs=parts), files, {})


def program_of(call: Call) -> Program:
    options = re.sub(rf"-I\s*\S*{ALIAS}\d+\S*", "", " ".join(one.options for one in call.walk()))
    words = [*re.sub(r"(?<!\S)(-[DUI])\s+", r"\1", options).split(), f"({call.kind})"]
    hashes = dict.fromkeys(digest for part in call.walk() for digest in part.files)
    listed = tuple(File(digest, (), None) for digest in hashes)
    return Program(tuple(words), listed, {}, (), NEWEST_VERSION, call=call)


def _snapshot(call: Call, files: dict[str, tuple[str, str]], aliases: dict[str, str]) -> Snapshot:
    program = program_of(call)
    texts, paths = zip(*files.values(), strict=True)
    return Snapshot(program.identify(), program, texts, paths, aliases=aliases)


class _Place(NamedTuple):
    """Where a search may look: a path from one of the directories."""

    directory: int
    inside: str
    spelled: str
    """What the compiler calls it."""


class _CallScan:
    """With `named`, each absolute folder gets its own copy of a file, which then has one name."""

    def __init__(
        self, folder: str, options: str, source: bytes, headers: Headers, *, named: bool
    ) -> None:
        self._named, self._is_file = named, cache(os.path.isfile)
        self._directories: list[Directory] = []
        self._origins: list[tuple[str, str]] = []
        """Of each directory: its real path, and the absolute folder whose copy it is, if any."""
        self._numbers: dict[object, int] = {}
        self._data: list[bytes] = []
        self._spellings: list[dict[str, None]] = []
        self._once: dict[tuple[int, int], str] = {}
        self._waiting: list[tuple[int, _Place]] = []
        self._followed: set[tuple[int, int, str]] = set()
        self._by_macro: dict[_Place, None] = {}
        self._places: dict[_Place, None] = {}
        """Where each file lies. A probe in a macro may be expanded in any of them."""
        self._probing = "__has_include" in options
        self._root: int | None = None
        self._macros: tuple[str, ...] = ()
        self.texts: list[str] = []
        self.aliases: dict[str, str] = {}

        self._working = _Place(self._directory(host.resolve(folder), ""), "", "")
        self.options = call_options.with_folder_aliases(options, self._alias)
        folders = call_options.operands(self.options, call_options.FOLDER_FLAGS)
        self._folders = [self._place(name) for name in folders]
        self._waiting.append((self._add(source, TEXT_NAME), self._working))
        self._headers = []
        for name, text in headers:
            number = self._add(text, exact_text(name))
            self._headers.append((name.decode("latin-1"), number))
            self._waiting.append((number, self._place(os.path.dirname(exact_text(name)))))
        for included in call_options.operands(self.options, call_options.FILE_FLAGS):
            self._search(included, [self._working])
        self._follow()
        if self._by_macro or self._probing:
            self._widen()

    def snapshot(self, kind: Kind) -> Snapshot:
        hashes = tuple(map(sha256, self._data))
        names = []
        for number, (first, *others) in enumerate(self._spellings if self._named else ()):
            if os.path.isabs(first):
                if others:
                    raise InputError(f"it uses __FILE__, and {first} is also found as {others[0]}")
                names.append((number, bytewise(first)))
        call = Call(
            *(kind, bytewise(self.options), hashes, tuple(self._headers)),
            *(tuple(self._directories), self._root, self._macros, tuple(names)),
        )
        files: dict[str, tuple[str, str]] = {}
        for digest, data, (path, *_) in zip(hashes, self._data, self._spellings, strict=True):
            files.setdefault(digest, (exact_text(data), storable(path)))
        return _snapshot(call, files, self.aliases)

    def _follow(self) -> None:
        while self._waiting:
            number, beside = self._waiting.pop(0)
            includes, by_macro, probes_by_macro = directives.find(self.texts[number])
            for include in includes:
                self._search(include.name, [beside, self._working])
                if include.keyword in directives.PROBES:
                    self._probing |= bool(directives.enclosing_macro(self.texts[number], include))
            self._places[beside] = None
            if by_macro:
                self._by_macro[beside] = None
            self._probing |= probes_by_macro

    def _search(self, name: str, first: Sequence[_Place]) -> None:
        if name.startswith(f"/{ALIAS}"):
            self._find(self._place(os.path.dirname(name)), os.path.basename(name))
        elif is_rooted(name):
            if host.HAS_DRIVES:
                raise InputError(f"it includes {name} by absolute path")
            self._root = int(self._alias("/").removeprefix(ALIAS))
            self._find(_Place(self._root, "", "/"), name.lstrip("/"))
        else:
            for place in (*first, *self._folders):
                self._find(place, name)

    def _widen(self) -> None:
        """Add the files that a macro could name. One that is missed fails the farm's build."""
        self.options = call_options.with_define_aliases(self.options, self._define_alias)
        defines = call_options.operands(self.options, ["-D"])
        spellings, read, placed = macro_includes.Spellings([f"-D{one}" for one in defines]), 0, 0
        while read < len(self.texts) or placed < len(self._places):
            for text in self.texts[read:]:
                spellings.add(text)
            read, placed = len(self.texts), len(self._places)
            self._macros = tuple(sorted(spellings.absolute))
            for macro, path in spellings.absolute.items():
                self._check_only_includes(macro)
                self._search(path, [])
            users = self._places if self._probing else self._by_macro
            places = list(dict.fromkeys([*users, self._working]))
            names = {*spellings.names(), *spellings.indirect_names()}
            # Only a probe misses a file in silence, so only it is worth the linked folders.
            links = pasted_names.MOST_LINKS if self._probing else 0
            tokens = as_files_are_named(spellings.tokens) if self._probing else spellings.tokens
            for folder in filter(os.path.isdir, map(self._path, places + self._folders)):
                names.update(pasted_names.pieced(folder, tokens, links=links))
            for alias, path in self.aliases.items():
                if os.path.isdir(path) and re.search(rf"(?<!/){alias}\b", self.options):
                    pieced = pasted_names.pieced(path, tokens, links=links)
                    names.update(f"{alias}/{name}" for name in pieced)
            for name in sorted(names):
                if name.partition("/")[0] in self.aliases:
                    self._search(f"/{name}", [])
                elif self._is_candidate(name):
                    self._search(name, places)
            self._follow()

    def _is_candidate(self, name: str) -> bool:
        """An application's data and output lie in its working directory too, and stay out."""
        if self._probing or name.endswith(macro_includes.SOURCE_SUFFIXES):
            return True
        others = [*self._folders, *(place for place in self._by_macro if place != self._working)]
        return any(self._is_file(os.path.join(self._path(place), name)) for place in others)

    def _define_alias(self, macro: str, path: str) -> str:
        if not os.path.exists(path):
            return path
        self._check_only_includes(macro)
        folder, name = (path, "") if os.path.isdir(path) else os.path.split(path)
        return f"{self._alias(folder)}/{name}".removesuffix("/")

    def _check_only_includes(self, macro: str) -> None:
        """Such a macro has another value on the worker."""
        for text in (text for text in self.texts if macro in text):
            if re.search(rf"(?m)^[ \t]*(?![#/*\s])[^\n]*\b{macro}\b", text):
                raise InputError(f"macro {macro} is an absolute path, and is used outside #include")

    def _alias(self, folder: str) -> str:
        number = self._directory(host.resolve(folder), folder if self._named else "")
        self.aliases.setdefault(f"{ALIAS}{number}", folder)
        return f"{ALIAS}{number}"

    def _place(self, folder: str) -> _Place:
        alias, _, inside = folder[1:].partition("/")
        if not folder.startswith("/") or alias not in self.aliases:
            return _Place(self._working.directory, folder, folder)
        spelled = os.path.join(self.aliases[alias], inside) if inside else self.aliases[alias]
        return _Place(int(alias.removeprefix(ALIAS)), inside, spelled)

    def _path(self, place: _Place) -> str:
        return os.path.join(self._origins[place.directory][0], place.inside)

    def _directory(self, real: str, copy: str) -> int:
        if (real, copy) not in self._numbers:
            self._numbers[real, copy] = len(self._directories)
            self._directories.append(Directory({}, {}))
            self._origins.append((real, copy))
        return self._numbers[real, copy]

    def _find(self, place: _Place, name: str) -> None:
        """If there is such a file, keep it and each step of the way to it."""
        path = os.path.join(self._path(place), name)
        if "\0" in path or not self._is_file(path):
            return
        *steps, last = slashed(os.path.join(place.inside, name)).split("/")
        at, spelled = place.directory, slashed(os.path.join(place.spelled, name))
        for step in (step for step in steps if step not in ("", ".")):
            real, copy = self._origins[at]
            if step == ".." and os.path.dirname(real) == real:
                raise InputError(f"the path {spelled} climbs above the root folder")
            following = self._directory(host.resolve(os.path.join(real, step)), copy)
            self._directories[at].folders[bytewise(step)] = following
            at = following
        number = self._file(path, spelled, self._origins[at][1])
        self._directories[at].files[bytewise(last)] = number
        if (number, at, last) not in self._followed:
            self._followed.add((number, at, last))
            self._waiting.append((number, _Place(at, "", os.path.dirname(spelled))))

    def _file(self, path: str, spelled: str, copy: str) -> int:
        """Links to one file stay one file, as `#pragma once` goes by that."""
        status = os.stat(path)
        inode = (status.st_dev, status.st_ino)
        if (inode, copy) not in self._numbers:
            self._numbers[inode, copy] = number = self._add(read_bytes(path, spelled), spelled)
            once = self._named and directives.differs_from_a_copy(self.texts[number])
            if once and (other := self._once.setdefault(inode, spelled)) != spelled:
                raise InputError(f"it uses __FILE__, and {other} is also found as {spelled}")
        self._spellings[self._numbers[inode, copy]][spelled] = None
        return self._numbers[inode, copy]

    def _add(self, data: bytes, name: str) -> int:
        self._data.append(data)
        self.texts.append(scannable(exact_text(data)))
        self._spellings.append({name: None})
        if len(self._data) > limits.FILES or sum(map(len, self._data)) > limits.PROGRAM_BYTES:
            raise limits.too_large(TEXT_NAME)
        return len(self._data) - 1


def bytewise(text: str) -> str:
    return exact_bytes(text).decode("latin-1")
