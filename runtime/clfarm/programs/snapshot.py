"""A program with its texts, and how they are laid out for a compiler.

Every include is pointed at one file by its full path, so no driver's own search has a say.
"""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clfarm.errors import DamagedError
from clfarm.files import write_atomically
from clfarm.programs import directives, options
from clfarm.programs.program import Program

# How deep `..` may climb in a name that a macro makes.
MOST_CLIMBS = 8
_PADDING = "/_" * MOST_CLIMBS


class Snapshot(NamedTuple):
    id: str
    program: Program
    texts: tuple[str, ...]
    paths: tuple[str, ...] = ()
    """What the user calls each file. These and the notes are no part of the id."""
    notes: tuple[str, ...] = ()

    @property
    def needs_folder(self) -> bool:
        main = self.program.files[0]
        prelude = options.for_driver(self.program.options)[1]
        return bool(main.includes or self.program.widened or prelude)


class Input(NamedTuple):
    """What a driver is handed."""

    source: str
    arguments: list[str]


def lay_out(snapshot: Snapshot, folder: Path, alias: str = "") -> Input:
    """Write the files that the compiler will read, if it needs any, under an absolute path.

    `alias` is another absolute path to that folder, for the compiler to use.
    """
    program = snapshot.program
    arguments, prelude = options.for_driver(program.options)
    if not snapshot.needs_folder:
        return Input(snapshot.texts[0], arguments)
    root = alias or folder.as_posix()

    def on_disk(path: str) -> str:
        return folder.as_posix() + path.removeprefix(root)

    homes = [f"{root}/clfarm-scope-{number}{_PADDING}" for number in range(len(program.scopes))]
    places = [
        f"{root if file.scope is None else homes[file.scope]}/clfarm-file-{number}.h"
        for number, file in enumerate(program.files)
    ]
    for file, text, place in zip(program.files, snapshot.texts, places, strict=True):
        includes = directives.find(text).includes
        if len(includes) != len(file.includes):
            raise DamagedError(f"program {snapshot.id[:12]} does not match its sources")
        targets = [
            _missing(root, include.name) if found is None else places[found]
            for include, found in zip(includes, file.includes, strict=True)
        ]
        _write(on_disk(place), directives.redirect(text, includes, targets))
    if program.widened:
        search = f"{root}/clfarm-search{_PADDING}"
        _forward(on_disk(search), program.search, places)
        # PoCL 3.1 tries the working directory before -I, but only after the includer's folder.
        for home, scope in zip(homes, program.scopes, strict=True):
            _forward(on_disk(home), {**program.search, **scope}, places)
        arguments.append(include_flag(search))
    prelude = prelude and f'#line 1 "<command line>"\n{prelude}'
    return Input(f'{prelude}#include "{places[0]}"\n', arguments)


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
    for name in sorted(names, reverse=True):
        # One -I folder may have a file where another has a folder. The folder is written first.
        with contextlib.suppress(IsADirectoryError, NotADirectoryError):
            _write(os.path.normpath(f"{folder}/{name}"), f'#include "{places[names[name]]}"\n')


def _write(path: str, text: str) -> None:
    write_atomically(Path(path), text.encode())
