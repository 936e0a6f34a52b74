"""The body of `clfarm run`. It imports no Typer, as the application waits for every import."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from clfarm.errors import InputError
from clfarm.system import IS_SUPPORTED
from clfarm_cli.views.run_summary import print_run


def run_if_plain(arguments: list[str]) -> None:
    """Start the command without Typer, which takes longer to load than some take to run.

    This returns if there is anything to parse but the flags that users have in their launchers.
    """
    if "--" in arguments[:-1]:
        flags, command = arguments[: (end := arguments.index("--"))], arguments[end + 1 :]
        if set(flags) <= {"--stats", "--json"}:
            run_and_exit(command, show_stats="--stats" in flags, as_json="--json" in flags)


def run_and_exit(
    command: Sequence[str],
    record: Path | None = None,
    *,
    show_stats: bool = False,
    as_json: bool = False,
) -> NoReturn:
    if not IS_SUPPORTED:
        raise InputError(
            "clfarm run needs Linux or Windows", "call clfarm.enable() in the application"
        )
    if not command[0]:
        raise InputError("the command is empty", "name the application after --")
    from clfarm.intercept.child_command import end_as
    from clfarm.intercept.command import run_command

    status, stats = run_command(
        command, record, explain=show_stats or as_json or record is not None
    )
    try:
        print_run(stats, record, show_stats=show_stats, as_json=as_json)
    finally:
        end_as(status)
