"""`run`: an unmodified application, on installed binaries."""

from pathlib import Path
from typing import Annotated

import typer

from clfarm_cli.commands.run_application import run_and_exit

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[
        list[str], typer.Argument(help="The application and its arguments, after --.")
    ],
    record: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Add every program that is built to this recording."),
    ] = None,
    stats: Annotated[
        bool, typer.Option("--stats", help="Print hits, misses and the time saved to stderr.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print those as one line of JSON, the last of stderr.")
    ] = False,
) -> None:
    """Serve an unmodified application, or record what it builds.

    It exits as the command did. With CLFARM_REQUIRE_PREBUILT=1, whatever compiles is an error.
    """
    run_and_exit(command, record, show_stats=stats, as_json=as_json)
