"""`clfarm digest`. Copies of the C library's CMakeLists.txt run it, so its arguments must stay."""

from pathlib import Path
from typing import Annotated

import typer

from clfarm.binaries.release.lock_file import LockFile
from clfarm.hashing import sha256
from clfarm.text import some
from clfarm_cli.commands import arguments
from clfarm_cli.views.output import note
from clfarm_farm.projects.command_line import name_programs
from clfarm_farm.projects.project_file import FILE_NAME

app = typer.Typer()


@app.command(hidden=True)
def digest(
    files: arguments.Files = None,
    recording: arguments.Recordings = None,
    lock: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Hash this lock file instead."),
    ] = None,
) -> None:
    """Print a hash of the programs that `submit` would build.

    The C library's CMakeLists.txt uses the hash to notice changes. No farm is needed.
    """
    from clfarm_farm.releases.build_digest import programs_not_in, project_digest

    if not lock:
        print(project_digest(name_programs(files, None, None, None, None, recording)))
        return
    released, project_file = LockFile.read(lock), lock.with_name(FILE_NAME)
    print(sha256(released.encode()))
    if changed := programs_not_in(released, project_file):
        note(
            f"warning: {lock} is out of date with {project_file}, so {some(changed)}"
            " will be compiled at run time; run clfarm publish again"
        )
