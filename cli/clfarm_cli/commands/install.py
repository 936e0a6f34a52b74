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
        typer.Option(
            metavar="FILE", help="Install the release that this lock file names. No farm is needed."
        ),
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="URL_OR_DIR",
            help="With --lock: download the release from this mirror or copy.",
        ),
    ] = None,
    dest: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Install into this folder, which applications find through CLFARM_PATH."
            " Default: a folder in CLFARM_HOME.",
        ),
    ] = None,
    device: arguments.Devices = None,
    all_devices: Annotated[
        bool,
        typer.Option(
            "--all-devices",
            help="Install the binaries for every device, not only for this machine's devices.",
        ),
    ] = False,
    build_missing: Annotated[
        bool,
        typer.Option(
            "--build-missing",
            help="Compile on this machine the programs that the release or farm has no binary for.",
        ),
    ] = False,
    require: Annotated[
        bool,
        typer.Option(
            "--require",
            help="Fail if any program has no binary, or would still compile at its first launch.",
        ),
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Download this machine's binaries from a release or the farm."""
    named = (files, include, define, options, local_size, recording)
    if mirror is not None and not lock:
        raise InputError("--from needs --lock", "add --lock clfarm.lock")
    if lock and any(named) and not build_missing:
        raise InputError(
            "--lock installs the release's programs, so sources cannot be named too",
            "leave out the sources, or add --build-missing to compile them here",
        )
    folder = Folder.at(dest) if dest else Folder.default()
    installer = Installer(folder, device or (), all_devices, build_missing, note, counting)
    if lock:
        done = installer.from_release(lock, mirror, name_programs(*named) if any(named) else None)
    else:
        done = installer.from_farm(name_programs(*named))
    print_installations(done, folder.root, as_json=as_json)
    if any(one.installed for one in done) and all(f.root != folder.root for f in Folder.searched()):
        note(f"For applications to find these binaries, set CLFARM_PATH={folder.root}")
    check(done, require=require)


@app.command()
def installed(
    dest: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="List this folder instead of the folders that applications search."
        ),
    ] = None,
    prune: Annotated[
        bool,
        typer.Option(
            "--prune",
            help="Delete the binaries that no device of this machine can use. A folder of"
            " CLFARM_PATH is pruned only if --dest names it.",
        ),
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """List the installed binaries."""
    found, here, pruned = take_inventory(dest, prune=prune)
    for problem in here.problems:
        note(f"warning: {problem}")
    print_device_folders(found, here, pruned, as_json=as_json)
