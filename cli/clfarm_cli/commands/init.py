"""`clfarm init`."""

import os
from pathlib import Path

import typer

from clfarm.errors import InputError
from clfarm.files import write_atomically
from clfarm.text import count
from clfarm_cli.commands import arguments
from clfarm_cli.views.output import print_result
from clfarm_farm.projects.project_file import FILE_NAME
from clfarm_farm.projects.starter import starter

app = typer.Typer()


@app.command()
def init(as_json: arguments.JsonFlag = False) -> None:
    """Write a clfarm.toml for the .cl files under this folder."""
    if os.path.lexists(FILE_NAME):
        raise InputError(f"{FILE_NAME} already exists", "edit the file, or delete it first")
    text, sources = starter(Path.cwd())
    write_atomically(Path(FILE_NAME), text.encode(errors="replace"))
    said = f"Wrote {FILE_NAME} with {count(len(sources), 'source')}. Next: clfarm submit"
    print_result(as_json, {"file": FILE_NAME, "sources": sources}, said)
