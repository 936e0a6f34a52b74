"""Writing the C library's files into a user's source tree, and updating them there."""

import contextlib
import importlib.resources
import json
import os
from pathlib import Path
from typing import NamedTuple

from clfarm.errors import InputError
from clfarm.files import write_atomically
from clfarm.hashing import sha256
from clfarm.text import some

# The hash of each file as it was written. It tells clfarm's files from the user's.
_RECORD = "clfarm-files.json"


class LibraryUpdate(NamedTuple):
    written: list[str]
    unchanged: list[str]
    removed: list[str]


def write_library(folder: Path) -> LibraryUpdate:
    """Nothing is changed if that would replace or remove a file that the user wrote or edited."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is not a folder", "name a folder, which need not exist")
    library, earlier = _library_files(), _read_record(folder / _RECORD)
    hashes = {name: _text_hash(text) for name, text in library.items()}
    found = {
        name: _text_hash((folder / name).read_bytes()) if (folder / name).is_file() else "no file"
        for name in sorted({*library, *earlier})
        if os.path.lexists(folder / name)
    }
    if own := [name for name in found if found[name] not in (hashes.get(name), earlier.get(name))]:
        raise InputError(
            f"{folder} has {some(own)}, which clfarm did not write or which you have edited",
            "nothing was changed; move those files away, or choose an empty folder",
        )
    written = [name for name in library if found.get(name) != hashes[name]]
    removed = [name for name in found if name not in library]
    for name in written:
        write_atomically(folder / name, library[name])
    for name in removed:
        (folder / name).unlink()
    if hashes != earlier:
        record = json.dumps({"format": 1, "sha256": hashes}, indent=1)
        write_atomically(folder / _RECORD, f"{record}\n".encode())
    return LibraryUpdate(written, [name for name in library if name not in written], removed)


def _library_files() -> dict[str, bytes]:
    entries = (importlib.resources.files("clfarm") / "c").iterdir()
    return {
        entry.name: entry.read_bytes()
        for entry in sorted(entries, key=lambda entry: entry.name)
        if entry.name.endswith((".c", ".h")) or entry.name == "CMakeLists.txt"
    }


def _read_record(path: Path) -> dict[str, str]:
    if not os.path.lexists(path):
        return {}
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        hashes: dict[str, str] = json.loads(path.read_bytes())["sha256"]
        if all(name == Path(name).name for name, _ in hashes.items()):
            return hashes
    raise InputError(
        f"{path} is not the list of files that clfarm wrote",
        "nothing was changed; restore it, or remove it and the library's files",
    )


def _text_hash(text: bytes) -> str:
    # A checkout on Windows changes the line ends, which is no edit.
    return sha256(text.replace(b"\r\n", b"\n"))
