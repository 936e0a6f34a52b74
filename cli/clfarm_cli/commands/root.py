"""The options of `clfarm` itself."""

from typing import Annotated

import typer


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"clfarm {version('clfarm')}")
        raise typer.Exit


def root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    """Compile OpenCL programs once, on every device, and ship finished binaries.

    Commands use the server in CLFARM_URL and CLFARM_TOKEN, or the farm in CLFARM_REDIS_URL and
    CLFARM_S3_URL. If neither is set, a local farm starts on this machine. `clfarm doctor` shows
    every setting.
    """
