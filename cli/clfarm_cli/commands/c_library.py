"""`clfarm c-library`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from clfarm.text import count, some
from clfarm_cli.commands import arguments
from clfarm_cli.views.output import print_result
from clfarm_farm.projects.c_library_files import write_library

app = typer.Typer()


@app.command()
def c_library(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="The folder for the library, inside your source tree."),
    ],
    as_json: arguments.JsonFlag = False,
) -> None:
    """Write the C library and its CMakeLists.txt into a folder.

    Run the command again to update the library. Files that you wrote or edited are never changed.
    """
    written, unchanged, removed = update = write_library(folder)
    said = f"{folder}: wrote {count(len(written), 'file')}"
    said += f", {len(unchanged)} unchanged" if unchanged else ""
    said += f", removed {some(removed)}" if removed else ""
    print_result(as_json, {"folder": os.path.abspath(folder), **update._asdict()}, said)
