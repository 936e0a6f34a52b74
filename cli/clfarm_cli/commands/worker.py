"""`clfarm worker`."""

from pathlib import Path
from typing import Annotated

import typer

from clfarm.errors import InputError
from clfarm.system import IS_SUPPORTED
from clfarm.units import parse_bytes
from clfarm_cli.commands import arguments

app = typer.Typer()


@app.command()
def worker(
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=1024,
            envvar="CLFARM_JOBS",
            help="Builds at once, over all devices. By default one per core and 2 GiB.",
        ),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            envvar="CLFARM_MEMORY",
            help="The most that one build may use. By default three quarters of the machine's.",
        ),
    ] = None,
    device: arguments.Devices = None,
    driver_env: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Build with this code-changing driver variable, as a fingerprint of its own.",
        ),
    ] = None,
    allow_path: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            exists=True,
            envvar="CLFARM_ALLOW_PATH",
            help="Let confined builds read this file or folder, or use this file under /dev.",
        ),
    ] = None,
    no_offline: Annotated[
        bool, typer.Option("--no-offline", help="Do not offer this machine's offline compilers.")
    ] = False,
) -> None:
    """Serve this machine's devices to the farm, in the foreground."""
    if not IS_SUPPORTED:
        raise InputError("workers run only on Linux and Windows", "start this one on either")
    from clfarm_workers.builder import capacity, probe
    from clfarm_workers.local.connect import connect_for_worker
    from clfarm_workers.sandbox.allowed_paths import AllowedPaths
    from clfarm_workers.worker.log_format import start_logging
    from clfarm_workers.worker.supervisor import WorkerOptions, supervise

    choices = WorkerOptions(
        jobs or capacity.default_jobs(),
        parse_bytes(memory) if memory else capacity.default_memory_limit(),
        device or (),
        probe.parse_driver_env(driver_env or ()),
        not no_offline,
        AllowedPaths.of(allow_path or ()),
    )
    start_logging()
    supervise(connect_for_worker(), choices)
