"""`clfarm install` and `clfarm installed`."""

from pathlib import Path
from typing import Annotated

import typer

from clfarm.binaries.folder import Folder
from clfarm.binaries.installation import check
from clfarm.errors import InputError
from clfarm_cli.commands import arguments
from clfarm_cli.views.installations import print_device_folders, print_installations
from clfarm_cli.views.output import note
from clfarm_cli.views.progress import counting
from clfarm_farm.projects.command_line import name_programs
from clfarm_workers.installer import Installer, take_inventory

app = typer.Typer()


@app.command()
def install(
    files: arguments.Files = None,
    include: arguments.Includes = None,
    define: arguments.Defines = None,
    options: arguments.BuildOptions = None,
    local_size: arguments.LocalSizes = None,
    recording: arguments.Recordings = None,
    lock: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Install the release of this lock; needs no farm."),
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option("--from", metavar="URL_OR_DIR", help="A mirror or copy of that release."),
    ] = None,
    dest: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Install here; applications find it by CLFARM_PATH."),
    ] = None,
    device: arguments.Devices = None,
    all_devices: Annotated[
        bool, typer.Option("--all-devices", help="Every device on offer, not only this machine's.")
    ] = False,
    build_missing: Annotated[
        bool, typer.Option("--build-missing", help="Compile here whatever is not on offer.")
    ] = False,
    require: Annotated[
        bool, typer.Option("--require", help="Fail if any program is left without a binary.")
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Fetch this machine's binaries, from a release or the farm."""
    named = (files, include, define, options, local_size, recording)
    if mirror is not None and not lock:
        raise InputError("--from goes with --lock", "add --lock clfarm.lock")
    if lock and any(named) and not build_missing:
        raise InputError(
            "a lock names its own programs", "name sources beside it only with --build-missing"
        )
    folder = Folder.at(dest) if dest else Folder.default()
    installer = Installer(folder, device or (), all_devices, build_missing, note, counting)
    if lock:
        done = installer.from_release(lock, mirror, name_programs(*named) if any(named) else None)
    else:
        done = installer.from_farm(name_programs(*named))
    print_installations(done, folder.root, as_json=as_json)
    if any(one.installed for one in done) and all(f.root != folder.root for f in Folder.searched()):
        note(f"Applications find these with CLFARM_PATH={folder.root}")
    check(done, require=require)


@app.command()
def installed(
    dest: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="This folder, not those that applications search."),
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the binaries of drivers that are gone.")
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """List the installed binaries."""
    found, here, pruned = take_inventory(dest, prune=prune)
    for problem in here.problems:
        note(f"warning: {problem}")
    print_device_folders(found, here, pruned, as_json=as_json)
