"""Laying out a portable program's files for a compiler.

Every include is pointed at one file by its full path, so no driver's own search has a say.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from clfarm.errors import DamagedError
from clfarm.files import write_atomically
from clfarm.programs import directives, options
from clfarm.programs.call import Kind
from clfarm.programs.paths import can_be_written, slashed
from clfarm.programs.reading import TEXT_NAME, scannable
from clfarm.programs.snapshot import Snapshot
from clfarm.text import exact_bytes

# How deep `..` may climb in a name that a macro makes.
MOST_CLIMBS = 8
PADDING = "/_" * MOST_CLIMBS
# How many lines `with_name` puts before a text.
NAMING_LINES = 2


@dataclass(frozen=True)
class Input:
    """What a driver is handed."""

    source: bytes
    options: bytes = b""
    kind: Kind = "build"
    folder: str = ""
    """The working directory, where that matters."""
    headers: tuple[tuple[bytes, bytes], ...] = ()
    inputs: tuple[Input, ...] = ()


def lay_out(snapshot: Snapshot, folder: Path, alias: str = "", unnamed: str = "") -> Input:
    """Write the files that the compiler will read, if it needs any, under an absolute path.

    `alias` is another absolute path to that folder, for the compiler to use. `unnamed` is for
    `__FILE__` in a source that has no name.
    """
    program = snapshot.program
    arguments, prelude = options.for_driver(program.options)
    names = list(program.names or [""] * len(program.files))
    if not names[0] and unnamed and directives.uses_file_name([*snapshot.texts, *arguments]):
        names[0] = unnamed
    if not snapshot.needs_folder:
        return _input(with_name(snapshot.texts[0], names[0]), arguments)
    root = alias or folder.as_posix()

    def on_disk(path: str) -> str:
        return folder.as_posix() + path.removeprefix(root)

    homes = [f"{root}/clfarm-scope-{number}{PADDING}" for number in range(len(program.scopes))]
    places = [
        f"{root if file.scope is None else homes[file.scope]}/clfarm-file-{number}.h"
        for number, file in enumerate(program.files)
    ]
    texts = []
    for file, text in zip(program.files, snapshot.texts, strict=True):
        includes = directives.find(text).includes
        if len(includes) != len(file.includes):
            raise DamagedError(f"program {snapshot.id[:12]} does not match its sources")
        targets = [
            _missing(root, include.name) if found is None else places[found]
            for include, found in zip(includes, file.includes, strict=True)
        ]
        texts.append(directives.redirect(text, includes, targets))
    as_header = bool(prelude) or source_is_a_header(snapshot)
    if as_header and program.names:
        names[0] = names[0] or TEXT_NAME
    texts = list(map(with_name, texts, names))
    for place, text in zip(places, texts, strict=True):
        _write(on_disk(place), text)
    if program.widened:
        search = f"{root}/clfarm-search{PADDING}"
        _forward(on_disk(search), program.search, places)
        # PoCL 3.1 tries the working directory before -I, but only after the includer's folder.
        scopes = [{**program.search, **scope} for scope in program.scopes]
        for number, (file, name, text) in enumerate(zip(program.files, names, texts, strict=True)):
            own = is_plain_name(name) and re.search(r"include\s+__FILE__", text)
            if own and file.scope is not None:
                scopes[file.scope][name] = number
        for home, scope in zip(homes, scopes, strict=True):
            _forward(on_disk(home), scope, places)
        arguments.append(include_flag(search))
    prelude = prelude and f'#line 1 "<command line>"\n{prelude}'
    return _input(f'{prelude}#include "{places[0]}"\n' if as_header else texts[0], arguments)


def source_is_a_header(snapshot: Snapshot) -> bool:
    """Whether the source must be a file: it is included again, or a macro looks beside it."""
    files, text = snapshot.program.files, snapshot.texts[0]
    once = "once" in text and re.search(r"pragma\s+once", text)
    return bool(once) or files[0].scope is not None or any(0 in file.includes for file in files)


def with_name(text: str, name: str) -> str:
    """The text, with this as its `__FILE__`."""
    if not name:
        return text
    escaped = re.sub(r'(?=["\\])', r"\\", name).replace("\n", "\\n")
    named = f'#line 1 "{escaped}"\n' + text.removeprefix("\ufeff")
    # Clang reads a guarded header only once, but not if anything stands before the guard.
    guard = directives.guard(scannable(text))
    return f"#ifndef {guard}\n{named}\n\n#endif\n" if guard else f"\n{named}"


def is_plain_path(path: str) -> bool:
    """Whether every driver takes it in an option."""
    return bool(re.fullmatch(r"(?:[A-Za-z]:(?=/))?[\w/.+-]+", path, re.ASCII))


def include_flag(folder: str) -> str:
    return f'-I "{folder}"' if " " in folder else f"-I{folder}"


def is_plain_name(name: str) -> bool:
    """Whether a name stays inside the padding of the folder that it is written in."""
    match = re.fullmatch(rf"(?:\.\./){{0,{MOST_CLIMBS}}}([^\0\n]+)", name)
    return match is not None and not {"", ".", ".."} & set(match[1].split("/"))


def _missing(root: str, name: str) -> str:
    # No such folder exists, and Windows would resolve `..` without looking.
    return f"{root}/clfarm-missing/" + name.replace('"', "").replace("..", "__")


def _forward(folder: str, names: Mapping[str, int], places: list[str]) -> None:
    os.makedirs(folder, exist_ok=True)
    written: dict[str, int | None] = {}
    for name, number in sorted(names.items(), reverse=True):
        name = re.sub("/+", "/", slashed(name))
        path, text = os.path.normpath(f"{folder}/{name}"), f'#include "{places[number]}"\n'
        # One -I folder may have a file where another has a folder. The folder is written first.
        if not (is_plain_name(name) and can_be_written(name)) or os.path.isdir(path):
            continue
        if written.setdefault(os.path.normcase(path), number) != number:
            written[os.path.normcase(path)] = None
            text = "#error two headers have this name, as Windows ignores case; rename one\n"
        with contextlib.suppress(NotADirectoryError, FileExistsError):
            _write(path, text)


def _write(path: str, text: str) -> None:
    write_atomically(Path(path), exact_bytes(text))


def _input(source: str, arguments: list[str]) -> Input:
    return Input(exact_bytes(source), exact_bytes(" ".join(arguments)))
