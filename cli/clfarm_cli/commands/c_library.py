"""`clfarm c-library`, and `clfarm digest` for the CMakeLists.txt that it writes."""

import contextlib
import importlib.resources
import json
import os
from pathlib import Path
from typing import Annotated

import typer

from clfarm.errors import InputError
from clfarm.files import write_atomically
from clfarm.programs.program import sha256
from clfarm.text import count, some
from clfarm_cli.commands import arguments
from clfarm_cli.views.output import JsonFlag, note, print_result

app = typer.Typer()

# The hash of each file as it was written. It tells clfarm's files from the user's.
_RECORD = "clfarm-files.json"


@app.command()
def c_library(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of your source tree.")],
    as_json: JsonFlag = False,
) -> None:
    """Write the C library and its CMakeLists.txt into a folder.

    Run it again to update them. It never changes a file that you wrote or edited.
    """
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
            "nothing was changed; move that away, or give the library a folder of its own",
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
    unchanged = [name for name in library if name not in written]
    said = f"{folder}: wrote {count(len(written), 'file')}"
    said += f", {len(unchanged)} unchanged" if unchanged else ""
    said += f", removed {some(removed)}" if removed else ""
    names = {"written": written, "unchanged": unchanged, "removed": removed}
    print_result(as_json, {"folder": os.path.abspath(folder), **names}, said)


@app.command(hidden=True)
def digest(
    files: arguments.Files = None,
    recording: arguments.Recordings = None,
    lock: Annotated[Path | None, typer.Option(help="Hash this lock instead.")] = None,
) -> None:
    """Print a hash of all that `submit` would ask for. It needs no farm.

    Copies of the library's CMakeLists.txt run this, so its arguments must stay.
    """
    if lock:
        _digest_lock(lock)
        return
    import msgspec

    from clfarm_farm.projects.command_line import name_programs
    from clfarm_farm.releases.recipe import Recipe

    project = name_programs(files, None, None, None, None, recording)
    asked = (Recipe.of(project)[0], project.families)
    print(sha256(msgspec.json.encode(asked, order="deterministic")))


def _digest_lock(path: Path) -> None:
    from clfarm.binaries.release.lock_file import LockFile
    from clfarm_farm.projects.project_file import FILE_NAME, load_project
    from clfarm_farm.releases.recipe import Recipe

    lock = LockFile.read(path)
    print(sha256(lock.encode()))
    # A source package may have the lock but not all that its project file names.
    with contextlib.suppress(InputError):
        project = path.with_name(FILE_NAME)
        programs = Recipe.of(load_project(project))[0].programs if project.is_file() else {}
        if lacking := sorted({name for key, name in programs.items() if key not in lock.programs}):
            note(
                f"warning: {path} does not have {some(lacking)} as {project} names it now, so that"
                " will be compiled at run time; run clfarm publish again"
            )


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
