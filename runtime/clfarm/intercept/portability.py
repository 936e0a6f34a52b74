"""Whether a build means to its driver what it would mean on the farm.

The farm resolves includes and options in one way for every driver. An unmodified application
gets its own driver's way, so it is served only where the two cannot differ.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from clfarm.devices.drivers import Driver
from clfarm.errors import InputError
from clfarm.programs import directives, options
from clfarm.programs.scan import scan
from clfarm.programs.snapshot import Snapshot

# The layer sees it where PyOpenCL ran without the hook, as under `python -I`.
_CACHE_DEFEATER = rb"\n\n__constant int pyopencl_defeat_cache_[0-9a-f]{32} = 0;\Z"
# PyOpenCL quotes its own folder if that has a space, so this one use of quotes is let through.
_WORD = r'-I\s*"[^"]+"(?!\S)|\S+'


def snapshot_of(source: bytes, text: str, folder: str, driver: Driver) -> Snapshot:
    """The program that a driver would build in this folder. `InputError` says why there is none."""
    if not folder:
        raise InputError("the application's working directory is gone")
    words = [re.sub(r"^-I\s+", "-I", word) for word in re.findall(_WORD, text)]
    for word in words:
        if re.search(r"""["'\\]""", word) and not re.fullmatch(r'-I"[^"]+"', word):
            raise InputError(f"drivers disagree on quotes and backslashes, as in {word}")
        if word.startswith("-U"):
            raise InputError("drivers disagree on whether -U is an option")
    tail = source[-100:]
    snapshot = scan(source[:-100] + re.sub(_CACHE_DEFEATER, b"", tail), words, Path(folder))
    starts = [[folder]] if driver.searches_working_folder else [[folder], []]
    # PoCL 3.1 finds nothing in a quoted folder that has a space.
    unquoted = [word for word in words if '"' not in word]
    orders = [
        [*start, *(os.path.join(folder, named) for named in options.parse(heeded).folders)]
        for start in starts
        for heeded in (words, unquoted)
    ]
    for name, number in _searched_names(snapshot, folder):
        meant = None if number is None else os.path.join(folder, snapshot.paths[number])
        if not all(_same(_first(order, name), meant) for order in orders):
            raise InputError(f"drivers could find different files for the include {name}")
    return snapshot


def _searched_names(snapshot: Snapshot, folder: str) -> Iterator[tuple[str, int | None]]:
    """Each name that a driver has to search for, and the file that the farm takes for it."""
    program = snapshot.program
    for index, (file, text) in enumerate(zip(program.files, snapshot.texts, strict=True)):
        if not file.includes:
            continue
        beside = os.path.dirname(os.path.join(folder, snapshot.paths[index]))
        for include, number in zip(directives.find(text).includes, file.includes, strict=True):
            if include.keyword.endswith("_next"):
                # It continues along the -I folders, unless the working directory is among them.
                if _first([folder], include.name):
                    yield include.name, number
            # Every compiler looks beside a header first. The source is text, and lies nowhere.
            elif not (index and include.quoted and _first([beside], include.name)):
                yield include.name, number
    source_scope = program.files[0].scope
    beside_source = {} if source_scope is None else program.scopes[source_scope]
    for names in (program.search, beside_source):
        # A folder that a define names by its full path is not searched for.
        yield from (item for item in names.items() if not item[0].startswith("clfarm_folder_"))


def _first(folders: Sequence[str], name: str) -> str | None:
    paths = (os.path.join(folder, name.replace("\\", "/")) for folder in folders)
    return next(filter(os.path.isfile, paths), None)


def _same(one: str | None, other: str | None) -> bool:
    if one is None or other is None:
        return one is other
    return os.path.realpath(one) == os.path.realpath(other)
