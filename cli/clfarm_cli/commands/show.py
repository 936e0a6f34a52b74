"""`clfarm show`, `logs` and `cancel`: the commands that take an id."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from clfarm.errors import InputError
from clfarm.files import write_atomically
from clfarm.text import count
from clfarm_cli.commands import arguments
from clfarm_cli.commands.farm_client import any_client
from clfarm_cli.commands.submission_outcome import await_result, conclude
from clfarm_cli.views.build_tables import print_rows
from clfarm_cli.views.output import note, print_json, say
from clfarm_farm.backend import results
from clfarm_farm.backend.submitting import Submitted
from clfarm_farm.backend.waiting import PATIENCE_SECONDS
from clfarm_farm.builds import build_json

app = typer.Typer()

AnyId = Annotated[
    str, typer.Argument(metavar="ID", help="The id of a submission (s-...) or a build (b-...).")
]


@app.command()
def show(
    identifier: AnyId,
    binary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the build's binary to this file.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait until the submission's builds have ended.")
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Show a submission or a build, with resources and timings."""
    is_build = results.check_id(identifier).startswith("b")
    if (binary and not is_build) or (wait and is_build):
        flag, kind = ("--wait", "a submission") if is_build else ("--binary", "a build")
        raise InputError(
            f"{flag} needs the id of {kind}",
            "clfarm submit prints the ids of the submission and its builds",
        )
    client = any_client()
    if not is_build:
        result = client.result(identifier)
        if wait:
            result = await_result(client, Submitted(result, {}), PATIENCE_SECONDS)
        return conclude(client, result, as_json=as_json, waited=wait, detail=True)
    row = client.row(identifier)
    if binary:
        write_atomically(binary, client.binary(row.build))
    if as_json:
        print_json(build_json.of_row(row))
    else:
        print_rows([row], detail=True)
    if not row.build.pending and not row.acceptable:
        raise typer.Exit(1)
    return None


@app.command()
def logs(
    build_id: Annotated[str, typer.Argument(metavar="BUILD", help="A build's id (b-...).")],
    raw: Annotated[
        bool,
        typer.Option(
            "--raw",
            help="In a file or a pipe, print the log's original bytes, with the worker's paths.",
        ),
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Print a build's full compiler log."""
    client = any_client()
    data, text = client.log(build := client.row(build_id).build)
    if as_json:
        print_json({"id": build.id, "status": build.status, "log": text})
    elif raw and not sys.stdout.isatty():
        sys.stdout.buffer.write(data)
    elif text:
        say(text.replace("\r\n", "\n").removesuffix("\n"))
    else:
        note(f"The log is empty; the build's status is {build.status}.")


@app.command()
def cancel(identifier: AnyId, as_json: arguments.JsonFlag = False) -> None:
    """Cancel a submission or a build.

    A build keeps running if another submission also needs it.
    """
    groups = any_client().cancel(identifier)
    if as_json:
        print_json(groups)
        return
    say(f"Cancelled {count(len(groups['cancelled']), 'build')}.")
    if groups["wanted"]:
        say(f"Another submission still needs {', '.join(groups['wanted'])}.")
    if groups["ended"]:
        say(f"{count(len(groups['ended']), 'build')} had ended already.")
