"""`clfarm submit`."""

import math
from typing import Annotated

import typer

from clfarm.errors import InputError
from clfarm.units import parse_bytes
from clfarm_cli.commands import arguments
from clfarm_cli.commands.farm_client import any_client
from clfarm_cli.commands.submission_outcome import await_result, conclude
from clfarm_farm.backend.waiting import PATIENCE_SECONDS
from clfarm_farm.builds.request import DEFAULT_TIMEOUT, Terms
from clfarm_farm.projects.command_line import name_programs

app = typer.Typer()


@app.command()
def submit(
    files: arguments.Files = None,
    include: arguments.Includes = None,
    define: arguments.Defines = None,
    options: arguments.BuildOptions = None,
    local_size: arguments.LocalSizes = None,
    recording: arguments.Recordings = None,
    device: arguments.Devices = None,
    family: arguments.Families = None,
    offline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TARGET",
            help="Also compile for a GPU that the farm does not have, to see its errors and"
            " register use: amd:gfx1030 or intel:tgllp, for example. Such builds cannot be"
            " installed. Repeatable.",
        ),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Stop any build that takes longer than this.")
    ] = DEFAULT_TIMEOUT,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="Stop any build that uses more memory than this, such as 4G. Default: the"
            " worker's limit.",
        ),
    ] = None,
    rebuild: Annotated[
        bool,
        typer.Option("--rebuild", help="Compile again, even if the farm already has the build."),
    ] = False,
    repeat: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            max=100,
            help="Compile N times to measure timings. With N above 1, no other build runs on the"
            " worker's machine meanwhile.",
        ),
    ] = 1,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="Queue the builds and exit without waiting for them.")
    ] = False,
    patience: arguments.Patience = PATIENCE_SECONDS,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Build programs on every device, and show the results."""
    if not 0 < timeout < math.inf:
        raise InputError(
            f"--timeout {timeout:g} is not a duration", "give a number of seconds above 0"
        )
    terms = Terms(timeout, None if memory is None else parse_bytes(memory), rebuild, repeat)
    project = name_programs(files, include, define, options, local_size, recording)
    client = any_client()
    submitted = client.submit(project, terms, device or (), offline or (), family or ())
    result = submitted.result if no_wait else await_result(client, submitted, patience)
    conclude(client, result, as_json=as_json, waited=not no_wait)
