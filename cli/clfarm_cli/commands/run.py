"""`run`: an unmodified application, on installed binaries."""

from pathlib import Path
from typing import Annotated

import typer

from clfarm_cli.commands.run_application import run_and_exit

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[
        list[str],
        typer.Argument(metavar="COMMAND", help="The application and its arguments, after --."),
    ],
    record: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Save every program that the application builds in this folder, for `clfarm"
            " submit --recording`.",
        ),
    ] = None,
    stats: Annotated[
        bool, typer.Option("--stats", help="Print hits, misses and the time saved to stderr.")
    ] = False,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print the statistics as JSON, on the last line of stderr."),
    ] = False,
) -> None:
    """Run an unmodified application with the installed binaries.

    Exits with the application's status. With CLFARM_REQUIRE_PREBUILT=1, the run fails if anything
    has to be compiled. With CLFARM_LOG=1, each lookup is printed.
    """
    run_and_exit(command, record, show_stats=stats, as_json=as_json)
