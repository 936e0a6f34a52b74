"""`clfarm submit`."""

import math
from typing import Annotated

import typer

from clfarm.builds.request import DEFAULT_TIMEOUT, Terms
from clfarm.errors import InputError
from clfarm.farm import submitting
from clfarm.farm.waiting import PATIENCE_SECONDS
from clfarm.text import one_line
from clfarm.units import parse_bytes
from clfarm_cli import naming
from clfarm_cli.connect import connect
from clfarm_cli.outcome import await_result, conclude
from clfarm_cli.output import JsonFlag, note

app = typer.Typer()


@app.command()
def submit(
    files: naming.Files = None,
    include: naming.Includes = None,
    define: naming.Defines = None,
    options: naming.BuildOptions = None,
    local_size: naming.LocalSizes = None,
    recording: naming.Recordings = None,
    device: naming.Devices = None,
    offline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TARGET",
            help="Also build for a card that the farm lacks: amd:gfx1030, intel:tgllp. Repeatable.",
        ),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Stop a build after this long.")
    ] = DEFAULT_TIMEOUT,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Stop a build that uses more, such as 4G."),
    ] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Compile even what the farm has already.")
    ] = False,
    repeat: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=100, help="Time N cold builds, each alone on its machine."
        ),
    ] = 1,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="Queue the builds and return at once.")
    ] = False,
    patience: naming.Patience = PATIENCE_SECONDS,
    as_json: JsonFlag = False,
) -> None:
    """Build programs on every device, and show the results."""
    if not 0 < timeout < math.inf:
        raise InputError(f"--timeout {timeout:g} is not a duration", "give seconds, above 0")
    terms = Terms(timeout, None if memory is None else parse_bytes(memory), rebuild, repeat)
    project = naming.name_programs(files, include, define, options, local_size, recording)
    farm = connect()
    # --device narrows the project's own targets too, but never those named beside it.
    declared = [t for t in project.offline if not device or any(d.lower() in t for d in device)]
    devices = farm.fleet.select(device or (), [*(offline or ()), *declared])
    for text in () if device else project.idle_tables([one.fingerprint for one in devices]):
        note(f"warning: device.{one_line(text)} matches no device; compare it with clfarm devices")
    result, jobs = submitting.submit(farm, project.name, project.requests, devices, terms)
    if not no_wait:
        result = await_result(farm, result, jobs, patience)
    conclude(farm, result, as_json=as_json, waited=not no_wait)
