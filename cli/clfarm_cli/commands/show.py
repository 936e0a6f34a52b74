"""`clfarm show`, `logs` and `cancel`: the commands that take an id."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from clfarm.devices.build_logs import with_user_paths
from clfarm.errors import FarmError, InputError
from clfarm.files import write_atomically
from clfarm.text import count
from clfarm_cli.views.build_tables import print_rows
from clfarm_cli.views.outcome import await_result, conclude
from clfarm_cli.views.output import JsonFlag, note, print_json, say
from clfarm_farm.backend import outbox, results
from clfarm_farm.backend.waiting import PATIENCE_SECONDS
from clfarm_farm.builds import build_json
from clfarm_workers.local.connect import connect

app = typer.Typer()

AnyId = Annotated[
    str, typer.Argument(metavar="ID", help="A submission (s-...) or a build (b-...).")
]


@app.command()
def show(
    identifier: AnyId,
    binary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the build's binary here.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the submission to end.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show a submission or a build, with resources and timings."""
    is_build = results.check_id(identifier).startswith("b")
    if (binary and not is_build) or (wait and is_build):
        flag, kind = ("--wait", "a submission") if is_build else ("--binary", "a build")
        raise InputError(f"{flag} needs the id of {kind}", "clfarm submit prints both kinds")
    farm = connect()
    if not is_build:
        result = results.find_result(farm, identifier)
        if wait:
            result = await_result(farm, result, None, PATIENCE_SECONDS)
        return conclude(farm, result, as_json=as_json, waited=wait, detail=True)
    row = results.find_row(farm, identifier)
    if binary:
        write_atomically(binary, farm.binary(row.build).code)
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
        bool, typer.Option("--raw", help="Write the compiler's own bytes, to a file or a pipe.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print a build's full compiler log."""
    results.check_id(build_id, "b")
    farm = connect()
    build = results.find_row(farm, build_id).build
    data = farm.read(build, build.log) if build.log else b""
    text = with_user_paths(data.decode(errors="backslashreplace"), build.paths)
    if as_json:
        print_json({"id": build.id, "status": build.status, "log": text})
    elif raw and not sys.stdout.isatty():
        sys.stdout.buffer.write(data)
    elif text:
        say(text.replace("\r\n", "\n").removesuffix("\n"))
    else:
        note(f"The log is empty; the build's status is {build.status}.")


@app.command()
def cancel(identifier: AnyId, as_json: JsonFlag = False) -> None:
    """Stop a submission or a build, unless another wants it."""
    is_build = results.check_id(identifier).startswith("b")
    farm = connect()
    if is_build:
        outcomes = farm.jobs.cancel(None, [results.find_row(farm, identifier).build.id])
    else:
        entries = results.find_submission(farm, identifier).entries
        outcomes = farm.jobs.cancel(identifier, list(dict.fromkeys(e.build for e in entries)))
    with contextlib.suppress(FarmError):
        outbox.flush(farm)
    groups = {
        outcome: [build for build in outcomes if outcomes[build] == outcome]
        for outcome in ("cancelled", "wanted", "ended")
    }
    if as_json:
        print_json(groups)
        return
    say(f"Cancelled {count(len(groups['cancelled']), 'build')}.")
    if groups["wanted"]:
        say(f"Another submission still wants {', '.join(groups['wanted'])}.")
    if groups["ended"]:
        say(f"{count(len(groups['ended']), 'build')} had ended already.")
