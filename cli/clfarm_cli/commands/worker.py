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
            help="How many builds to run at once, over all devices. Default: one per core, and"
            " at most one per 2 GiB of memory.",
        ),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            envvar="CLFARM_MEMORY",
            help="The most memory that one build may use. Default: three quarters of the"
            " machine's memory.",
        ),
    ] = None,
    device: arguments.Devices = None,
    driver_env: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Build with a driver variable that changes the generated code, such as"
            " POCL_EXTRA_BUILD_FLAGS. The binaries serve only applications that set the same"
            " value. Repeatable.",
        ),
    ] = None,
    allow_path: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            exists=True,
            envvar="CLFARM_ALLOW_PATH",
            help="Let sandboxed builds read this file or folder, or use this device under /dev."
            " Repeatable.",
        ),
    ] = None,
    no_offline: Annotated[
        bool,
        typer.Option(
            "--no-offline",
            help="Do not use this machine's compilers for `clfarm submit --offline` targets.",
        ),
    ] = False,
) -> None:
    """Run the farm's builds on this machine, in the foreground."""
    if not IS_SUPPORTED:
        raise InputError(
            "workers run only on Linux and Windows",
            "run clfarm worker on a Linux or Windows machine",
        )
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
