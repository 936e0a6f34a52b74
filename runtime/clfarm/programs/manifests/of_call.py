"""The manifest of a call: every place where a driver could look for each include."""

import itertools
import posixpath
import re
from collections.abc import Container, Iterable, Iterator

from clfarm.hashing import sha256
from clfarm.programs import call_options, directives, driver_reading, macro_includes, pasted_names
from clfarm.programs.call import Call
from clfarm.programs.call_scan import bytewise, program_of
from clfarm.programs.manifests.headers import (
    add_system_probes,
    found_in,
    mark_named_by_macro,
    mark_read_once,
    probed_names,
)
from clfarm.programs.manifests.keys import manifest_key
from clfarm.programs.manifests.manifest import (
    FileEntry,
    Manifest,
    NameScope,
    Probe,
    Start,
)
from clfarm.programs.paths import ALIAS, AnyCaseWords
from clfarm.programs.reading import scannable
from clfarm.programs.snapshot import Snapshot
from clfarm.text import exact_text

_ALIAS = rf"/?{ALIAS}(\d+)"


def call_manifest(snapshot: Snapshot, call: Call) -> Manifest:
    texts = dict(zip((file.sha256 for file in snapshot.program.files), snapshot.texts, strict=True))
    return _CallManifest(snapshot.id, call, texts).manifest


class _CallManifest:
    def __init__(self, program_id: str, call: Call, texts: dict[str, str]) -> None:
        self._call, self._texts = call, [scannable(texts[digest]) for digest in call.files]
        self._entries: dict[tuple[int, int | None], int] = {}
        """By a file and the directory that it lies in."""
        given, occurrences = _text(call.options), itertools.count()
        self._aliases = [int(number) for number in re.findall(_ALIAS, given)]
        # Two folders that were one on the recording machine need not be so elsewhere.
        self._options = re.sub(rf"{ALIAS}\d+", lambda _: f"{ALIAS}{next(occurrences)}", given)
        folders = call_options.operands(self._options, call_options.FOLDER_FLAGS)
        self._starts: list[Start] = [("working", ""), *map(_start, folders)]
        inputs = [(program_of(part).identify(), part) for part in call.inputs]
        subject = call.files[0] if call.files else sha256(" ".join(i for i, _ in inputs).encode())
        self.manifest = Manifest(
            program=program_id,
            kind=call.kind,
            keys=[manifest_key(subject, re.findall(r"\S+", given, re.ASCII))],
            options=[re.split(_ALIAS, given)[::2]],
            unless={},
            files=[],
            scopes=[],
            aliases=self._aliases,
        )
        for input_id, part in inputs:
            self.manifest["unless"] |= _CallManifest(input_id, part, texts).manifest["unless"]
        if call.files:
            self._add_files()
            self._add_obstacles()

    def _add_files(self) -> None:
        self._entry(0, 0)
        self.manifest["headers"] = [
            (_text(name), self._entry(number, self._folder(0, posixpath.dirname(_text(name)))))
            for name, number in self._call.headers
        ]
        names = call_options.operands(self._options, call_options.FILE_FLAGS)
        spelled = (one.name for text in self._texts for one in found_in(text).includes)
        anywhere = [
            probe for name in dict.fromkeys([*names, *spelled]) for probe in self._all(name)
        ]
        probing = "__has_include" in self._options or any(map(_probes_by_macro, self._texts))
        by_macro = probing or any(found_in(text).by_macro for text in self._texts)
        macro_names = self._add_macro_names(probing=probing) if by_macro else []
        done = 0
        while done < len(self._entries):
            (number, directory), entry = list(self._entries)[done], self.manifest["files"][done]
            found, done = found_in(self._texts[number]), done + 1
            entry["probes"] = self._beside(directory, (one.name for one in found.includes))
            if probing or found.by_macro:
                listed: list[Start] = [("beside", "")] * probing
                self._add_scope(entry, self._beside(directory, macro_names), listed)
        source = self.manifest["files"][0]
        source["probes"] = [*dict.fromkeys(anywhere)]
        headers = (one for one in self.manifest["files"] if one["file"])
        mark_read_once(((one, self._texts[one["file"]]) for one in headers), self._texts)

    def _add_macro_names(self, *, probing: bool) -> list[str]:
        """Add their probes in the folders of the options, and return the relative ones."""
        mark_named_by_macro(self.manifest)
        defines = call_options.operands(self._options, ["-D"])
        spellings = macro_includes.Spellings([f"-D{define}" for define in defines])
        for text in self._texts:
            spellings.add(text)
        spelled, everywhere = {*spellings.names(), *spellings.indirect_names()}, self._directories
        rooted = {f"/{name}" for name in spelled if re.match(rf"{ALIAS}\d+/", name)}
        # The call may have been made on Windows.
        tokens = AnyCaseWords(spellings.tokens) if probing else spellings.tokens
        pieced = (name for at in everywhere for name in self._pieced([at], tokens))
        names = sorted(name for name in {*spelled, *pieced} if not name.startswith(ALIAS))
        if probing:
            self.manifest["words"] = sorted(spellings.tokens)
        else:
            # The farm's build needed no name that finds nothing.
            names = [name for name in names if any(self._find(at, name) for at in everywhere)]
        source, absolute = self.manifest["files"][0], {*rooted, *spellings.absolute.values()}
        self._add_scope(source, [one for name in sorted(absolute) for one in self._all(name)], [])
        defined = [(int(n), "") for n in re.findall(rf"(?<!/){ALIAS}(\d+)", self._options)]
        for start in (*self._starts, *defined):
            self._add_scope(source, [self._at(start, name) for name in names], [start] * probing)
        return names

    def _add_obstacles(self) -> None:
        unless, call = self.manifest["unless"], self._call
        if clock := driver_reading.clock_obstacle(self._options, *self._texts):
            unless["layer"] = clock
        in_working = call.directories[0].files or call.directories[0].folders
        if in_working and directives.uses_file_name(self._texts):
            unless["spells_working_folder"] = "__FILE__ would hold the working directory's path"
        probed = (name for text in self._texts for name in probed_names(text))
        lacking = (n for n in probed if not any(self._find(at, n) for at in self._directories))
        add_system_probes(self.manifest, lacking)

    def _add_scope(self, entry: FileEntry, probes: list[Probe], listed: list[Start]) -> None:
        if probes or listed:
            scope, scopes = NameScope(probes=probes, listed=listed), self.manifest["scopes"]
            if scope not in scopes:
                scopes.append(scope)
            entry.setdefault("scopes", []).append(scopes.index(scope))

    def _entry(self, number: int, directory: int | None) -> int:
        if (number, directory) not in self._entries:
            self._entries[number, directory] = len(self._entries)
            entry = FileEntry(file=number, hashes=[self._call.files[number]], probes=[])
            if path := dict(self._call.names).get(number):
                entry["path"] = _text(path)
            self.manifest["files"].append(entry)
        return self._entries[number, directory]

    def _beside(self, directory: int | None, names: Iterable[str]) -> list[Probe]:
        relative = dict.fromkeys(name for name in names if not name.startswith("/"))
        return [(name, "beside", self._target(directory, name)) for name in relative]

    def _all(self, name: str) -> list[Probe]:
        if name.startswith(f"/{ALIAS}"):
            return [self._at(_start(posixpath.dirname(name)), posixpath.basename(name))]
        if name.startswith("/"):
            return [(name, "working", self._target(self._call.root, name))]
        return [self._at(start, name) for start in self._starts]

    def _at(self, start: Start, name: str) -> Probe:
        where, path = start[0], posixpath.join(start[1], name)
        directory = self._aliases[where] if isinstance(where, int) else 0
        return path, where, self._target(directory, path)

    def _target(self, directory: int | None, path: str) -> int | None:
        found = self._find(directory, path)
        return self._entry(*found) if found else None

    @property
    def _directories(self) -> range:
        return range(len(self._call.directories))

    def _find(self, directory: int | None, path: str) -> tuple[int, int] | None:
        """The file, and the directory that it lies in."""
        folder, name = posixpath.split(path)
        if (directory := self._folder(directory, folder)) is None:
            return None
        number = self._call.directories[directory].files.get(bytewise(name))
        return None if number is None else (number, directory)

    def _folder(self, directory: int | None, path: str) -> int | None:
        for step in (step for step in path.split("/") if step not in ("", ".")):
            if directory is not None:
                directory = self._call.directories[directory].folders.get(bytewise(step))
        return directory

    def _pieced(self, way: list[int], tokens: Container[str]) -> Iterator[str]:
        """As `pasted_names.pieced`, under the last of these directories."""
        directory = self._call.directories[way[-1]]
        for stored in (*directory.files, *directory.folders):
            if pasted_names.could_be_pieced(name := _text(stored), tokens):
                if stored in directory.files:
                    yield name
                elif (inner := directory.folders[stored]) not in way:
                    yield from (f"{name}/{rest}" for rest in self._pieced([*way, inner], tokens))


def _start(folder: str) -> Start:
    match = re.fullmatch(rf"(?s)/{ALIAS}(\d+)/*(.*)", folder)
    return (int(match[1]), match[2]) if match else ("working", folder)


def _probes_by_macro(text: str) -> bool:
    found = found_in(text)
    in_macros = (directives.enclosing_macro(text, include) for include in found.includes)
    return found.probes_by_macro or any(in_macros)


def _text(stored: str) -> str:
    return exact_text(stored.encode("latin-1"))
