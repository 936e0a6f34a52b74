"""The manifest of a portable program: its graph, with the name of each include."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping

from clfarm.errors import InputError
from clfarm.hashing import sha256
from clfarm.programs import directives, driver_reading, macro_includes, options
from clfarm.programs.manifests.headers import (
    add_system_probes,
    found_in,
    mark_named_by_macro,
    mark_read_once,
)
from clfarm.programs.manifests.keys import manifest_key
from clfarm.programs.manifests.macro_names import MacroNames
from clfarm.programs.manifests.manifest import (
    FileEntry,
    Manifest,
    NameScope,
    Probe,
    Where,
)
from clfarm.programs.paths import ALIAS
from clfarm.programs.reading import checked_text
from clfarm.programs.snapshot import Snapshot

_ALIAS = rf"{ALIAS}\d+"
_NEXT: dict[Where, Where] = {"quoted": "quoted next", "angled": "angled next"}


def portable_manifest(snapshot: Snapshot) -> Manifest | None:
    """None where a file's name is part of the program, or the first release misread it."""
    program, texts = snapshot.program, snapshot.texts
    names_files = directives.uses_file_name([*texts, *program.options])
    if program.names or (names_files and texts[1:]):
        return None
    if program.version == 1 and options.redefines_strictly(program.options):
        return None
    pairs = zip(program.files, texts, strict=True)
    if any(len(found_in(text).includes) != len(file.includes) for file, text in pairs):
        return None
    manifest = _PortableManifest(snapshot).manifest
    if names_files:
        manifest["unless"]["python"] = "it depends on the name of a source file"
    return manifest


class _PortableManifest:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, program = snapshot, snapshot.program
        self._probing = any(found_in(text).probes_by_macro for text in snapshot.texts) or any(
            "__has_include" in argument.partition("=")[2] for argument in program.options
        )
        self._macros = MacroNames(snapshot, probing=self._probing)
        self._entries = {file: at for at, file in enumerate(sorted(self._macros.reached))}
        self._aliases = re.findall(_ALIAS, " ".join(program.options)) if program.widened else []
        self.manifest = Manifest(
            program=snapshot.id,
            kind="portable",
            keys=[manifest_key(digest, program.options) for digest in self._hashes(0)],
            options=[re.split(_ALIAS, one) if self._aliases else [one] for one in program.options],
            unless=self._obstacles(),
            files=list(map(self._entry, self._entries)),
            scopes=[],
        )
        if program.widened:
            self._add_scopes()
            mark_named_by_macro(self.manifest)
        self._add_probes_in_macros()
        entries = self.manifest["files"]
        lists = (*entries, *self.manifest["scopes"])
        found = {target for one in lists for _, _, target in one["probes"] if target is not None}
        headers = ((entries[at], snapshot.texts[entries[at]["file"]]) for at in found)
        mark_read_once(headers, (snapshot.texts[number] for number in self._entries))
        lacking = (
            one.name for _, one, target in self._includes() if target is None and _probes(one)
        )
        add_system_probes(self.manifest, lacking)

    def _includes(
        self, numbers: Iterable[int] | None = None
    ) -> Iterator[tuple[int, directives.Include, int | None]]:
        for number in self._entries if numbers is None else numbers:
            includes = found_in(self._snapshot.texts[number]).includes
            targets = self._snapshot.program.files[number].includes
            yield from ((number, *pair) for pair in zip(includes, targets, strict=True))

    def _entry(self, number: int) -> FileEntry:
        probes = [self._probe(*include) for include in self._includes([number])]
        return FileEntry(file=number, hashes=self._hashes(number), probes=[*dict.fromkeys(probes)])

    def _probe(self, number: int, include: directives.Include, target: int | None) -> Probe:
        where: Where = "quoted" if include.quoted else "angled"
        # While it expands a macro, Clang has no place to go on from.
        if include.keyword.endswith("_next") and not self._enclosing_macro(number, include):
            where = _NEXT[where]
        return include.name.replace("\\", "/"), where, self._found(target)

    def _enclosing_macro(self, number: int, include: directives.Include) -> str | None:
        return directives.enclosing_macro(self._snapshot.texts[number], include)

    def _found(self, number: int | None) -> int | None:
        return None if number is None else self._entries[number]

    def _hashes(self, number: int) -> list[str]:
        """Also of the file in Latin-1, which is the same program if only comments differ."""
        text, hashes = self._snapshot.texts[number], [self._snapshot.program.files[number].sha256]
        with contextlib.suppress(UnicodeError, InputError):
            if not text.isascii() and checked_text(saved := text.encode("latin-1"), "") == text:
                hashes.append(sha256(saved))
        return hashes

    def _obstacles(self) -> dict[str, str]:
        snapshot = self._snapshot
        for text in (snapshot.texts[number] for number in self._entries):
            if unusual := found_in(text).by_macro - {"include", "__has_include"}:
                reason = f"a macro names the file of an {min(unusual)}"
                return dict.fromkeys(("python", "library", "layer"), reason)
        clock = driver_reading.clock_obstacle(*snapshot.program.options, *snapshot.texts)
        names = (include.name for _, include, _ in self._includes())
        odd = next(filter(None, map(driver_reading.name_obstacle, names)), None)
        reasons = {
            "layer": driver_reading.obstacle(snapshot) or clock,
            "library": driver_reading.layout_obstacle(snapshot) or odd,
        }
        return {reader: reason for reader, reason in reasons.items() if reason}

    def _add_probes_in_macros(self) -> None:
        """A compiler answers a macro's `__has_include` in each file that uses the macro."""
        for number, include, target in self._includes():
            if include.quoted and (macro := self._enclosing_macro(number, include)):
                for entry in self.manifest["files"]:
                    if self._macros.could_test(entry["file"], macro):
                        entry["probes"].append(self._probe(number, include, target))

    def _add_scopes(self) -> None:
        snapshot, program = self._snapshot, self._snapshot.program
        spellings = macro_includes.Spellings(program.options)
        for number in self._entries:
            spellings.add(snapshot.texts[number])
        spelled = {*spellings.indirect_names(), *(spellings.names() if self._probing else ())}
        for scope, beside in enumerate(program.scopes):
            users = [
                one for one in self.manifest["files"] if program.files[one["file"]].scope == scope
            ]
            names, angled = set[str](), False
            for user in users:
                user["scopes"] = [len(self.manifest["scopes"])]
                names.update(
                    self._macros.could_name(user["file"], {*program.search, *beside, *spelled})
                )
                angled |= self._macros.could_use_angles(user["file"])
            if users:
                self.manifest["scopes"].append(self._scope(sorted(names), beside, angled=angled))
        if self._probing:
            self.manifest["words"] = sorted(spellings.tokens)

    def _scope(self, names: list[str], beside: Mapping[str, int], *, angled: bool) -> NameScope:
        search, probes = self._snapshot.program.search, list[Probe]()
        searches: list[Where] = ["quoted", "angled"] if angled else ["quoted"]
        places = [*searches, *range(len(self._aliases))]

        def add(name: str, where: Where) -> None:
            whole = f"{self._aliases[where]}/{name}" if isinstance(where, int) else name
            tables = (search, beside) if where == "quoted" else (search,)
            target = macro_includes.found_when_laid_out(whole, *tables)
            if target in self._entries or self._probing:
                probes.append((name, where, self._found(target)))

        for name in names:
            alias, _, inside = name.partition("/")
            mapped = alias in self._aliases
            own: list[Where] = [self._aliases.index(alias)] if mapped else searches
            # A listing takes a name as known if it has any probe, so it gets one for each place.
            for where in places if self._probing else own:
                add(inside if mapped else name, where)
        listed = [(where, "") for where in places if self._probing]
        return NameScope(probes=[*dict.fromkeys(probes)], listed=listed)


def _probes(include: directives.Include) -> bool:
    return include.keyword in directives.PROBES
