"""Which program an application's call is.

Where a build means the same to its driver as under the farm's portable rules, it is that portable
program, which `clfarm submit` and other drivers share. Any other call is replayed as it was made.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from clfarm.devices.drivers import Driver
from clfarm.errors import InputError
from clfarm.programs import directives, driver_reading, options
from clfarm.programs.driver_reading import COMPILER_HEADER, SYSTEM_FOLDERS
from clfarm.programs.paths import ALIAS
from clfarm.programs.reading import read_bytes, scannable
from clfarm.programs.scan import scan
from clfarm.programs.snapshot import Snapshot
from clfarm.system import host
from clfarm.text import exact_bytes, exact_text

# The layer sees it where PyOpenCL ran without the hook, as under `python -I`.
_CACHE_DEFEATER = rb"\n\n__constant int pyopencl_defeat_cache_[0-9a-f]{32} = 0;\Z"
# PyOpenCL quotes its own folder if that has a space, so this one use of quotes is let through.
_WORD = r'-I\s*"[^"]+"(?!\S)|\S+'
# PoCL splits at spaces, and hands a piece that starts as -D or -I to Clang, which splits it again.
_DEFINES_AND_FOLDERS = r"(?<![^ ])-[DI] ?\S+(?:[\t\n]+-[DI]\S+)*[\t\n]*(?![^ ])"
# Saved files begin so, and `text.decode` reads them, but no compiler does.
_FOREIGN_STARTS = (b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf" * 2, "\xef\xbb\xbf".encode())


def snapshot_of(
    source: bytes,
    given: bytes,
    folder: str,
    driver: Driver,
    headers: Sequence[tuple[bytes, bytes]] | None = None,
) -> Snapshot:
    """A build's program; with `headers`, a compile's. `InputError` says why there is none."""
    if not folder:
        raise InputError("the application's working directory is gone")
    source = source[:-100] + re.sub(_CACHE_DEFEATER, b"", source[-100:])
    if os.sep != "/":
        from clfarm.programs.call_options import with_slashes

        given = exact_bytes(with_slashes(exact_text(given)))
    snapshot = None
    if headers is None:
        with contextlib.suppress(InputError):
            snapshot = _portable(source, exact_text(given), folder, driver)
    if snapshot is None:
        from clfarm.programs.call_scan import scan_call

        snapshot = scan_call(
            "build" if headers is None else "compile", source, given, folder, headers or ()
        )
        _check_file_names(snapshot, driver)
    _check_probes(snapshot, driver)
    if obstacle := driver_reading.clock_obstacle(exact_text(given), *snapshot.texts):
        raise InputError(obstacle)
    return snapshot


def _portable(source: bytes, text: str, folder: str, driver: Driver) -> Snapshot | None:
    words = [re.sub(r"^-I\s+", "-I", word) for word in re.findall(_WORD, text)]
    if not _has_plain_options(text, words, driver):
        return None
    snapshot = scan(source, words, Path(folder), any_case=False)
    if driver_reading.obstacle(snapshot):
        return None
    headers = (read_bytes(os.path.join(folder, path), path) for path in snapshot.paths[1:])
    if not all(map(_has_plain_bytes, (source.rstrip(b"\0"), *headers))):
        return None
    starts = [[folder]] if driver.searches_working_folder else [[folder], []]
    unquoted = [word for word in words if host.TAKES_QUOTED_FOLDERS or '"' not in word]
    orders = [
        [*start, *(os.path.join(folder, named) for named in options.parse(heeded).folders)]
        for start in starts
        for heeded in (words, unquoted)
    ]
    for name, number in _searched_names(snapshot, folder):
        meant = None if number is None else os.path.join(folder, snapshot.paths[number])
        if not all(_same(_first(order, name), meant) for order in orders):
            return None
    return snapshot


def _has_plain_options(text: str, words: Sequence[str], driver: Driver) -> bool:
    if driver.splits_at_line_feeds:
        text = re.sub(_DEFINES_AND_FOLDERS, "", text)
    if re.search(r"[^\S ]", text):
        return False
    quoted = (word for word in words if re.search(r"""["'\\]|^-U""", word))
    return all(re.fullmatch(r'-I"[^"\\]+"', word) for word in quoted)


def _has_plain_bytes(data: bytes) -> bool:
    """Whether a compiler reads them as it does the text that the portable rules make of them."""
    odd_line_end = b"\r" in data and re.search(rb"\n\r(?!\n)", data)
    odd_end = data[-64:].rstrip().endswith((b"\\", b"\x1a"))
    return not (data.startswith(_FOREIGN_STARTS) or b"\0" in data or odd_line_end or odd_end)


def _searched_names(snapshot: Snapshot, folder: str) -> Iterator[tuple[str, int | None]]:
    """Each name that a driver has to search for, and the file that the farm takes for it."""
    program = snapshot.program
    for index, (file, text) in enumerate(zip(program.files, snapshot.texts, strict=True)):
        if not file.includes:
            continue
        beside = os.path.dirname(os.path.join(folder, snapshot.paths[index]))
        for include, number in zip(directives.find(text).includes, file.includes, strict=True):
            name = include.name
            # Every compiler looks beside a header first. The source is text, and lies nowhere.
            if not (index and include.quoted and _first([beside], name)):
                yield name, number
    source_scope = program.files[0].scope
    beside_source = {} if source_scope is None else program.scopes[source_scope]
    for names in (program.search, beside_source):
        # A folder that a define names by its full path is not searched for.
        yield from (item for item in names.items() if not item[0].startswith(ALIAS))


def _check_probes(snapshot: Snapshot, driver: Driver) -> None:
    """A worker has other system headers than this machine, and its compiler may read none."""
    for text in snapshot.texts:
        if not driver.reads_system_headers or "__has_include" not in text:
            continue
        for include in directives.find(scannable(text)).includes:
            name = include.name
            own = name.startswith("/") or any(path.endswith(name) for path in snapshot.paths)
            system = re.fullmatch(COMPILER_HEADER, name) or _first(SYSTEM_FOLDERS, name)
            if include.keyword.startswith("__has") and system and not own:
                raise InputError(driver_reading.system_probe(name))


def _check_file_names(snapshot: Snapshot, driver: Driver) -> None:
    call = snapshot.program.call
    texts = (*snapshot.texts, call.options) if call and snapshot.texts[1:] else ()
    if os.sep != "/" and directives.uses_file_name(texts):
        raise InputError("it uses __FILE__, whose slashes differ between drivers on Windows")
    if call and driver.spells_working_folder and directives.uses_file_name(snapshot.texts):
        from clfarm.programs.call_options import FOLDER_FLAGS, operands

        folders = ("/", *(os.path.join(name, "") for name in operands(call.options, FOLDER_FLAGS)))
        for path in snapshot.paths[1:]:
            if not path.startswith(folders):
                raise InputError(f"__FILE__ in {path} would hold the working directory's path")


def _first(folders: Sequence[str], name: str) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders)
    return next(filter(os.path.isfile, paths), None)


def _same(one: str | None, other: str | None) -> bool:
    if one is None or other is None:
        return one is other
    return os.path.realpath(one) == os.path.realpath(other)
