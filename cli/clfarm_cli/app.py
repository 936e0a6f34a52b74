"""The entry point: assembles the commands, and turns errors into one line and an exit status."""

import atexit
import errno
import gc
import importlib
import os
import sys
from typing import TYPE_CHECKING

from clfarm.errors import ClfarmError, InputError
from clfarm.text import one_line, without_secrets

if TYPE_CHECKING:
    import typer

# The modules of `commands`, in the order of the help page, with the commands that each holds.
_MODULES = {
    "init": ("init",),
    "submit": ("submit",),
    "show": ("show", "logs", "cancel"),
    "install": ("install", "installed"),
    "publish": ("publish", "release"),
    "c_library": ("c-library",),
    "digest": ("digest",),
    "run": ("run",),
    "nightly": ("nightly", "scheduler"),
    "report": ("compare", "report"),
    "devices": ("devices",),
    "status": ("status",),
    "doctor": ("doctor",),
    "worker": ("worker",),
    "serve": ("serve",),
    "token": ("token",),
    "local": ("up", "down"),
    "env": ("env",),
    "upkeep": ("reindex", "gc"),
}


def assemble(command: str = "") -> "typer.Typer":
    """The application; given a known command, only its module is loaded, which starts faster."""
    import typer

    from clfarm_cli.commands.root import root

    app = typer.Typer(
        callback=root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    wanted = [module for module, commands in _MODULES.items() if command in commands]
    for module in wanted or _MODULES:
        app.add_typer(importlib.import_module(f"clfarm_cli.commands.{module}").app)
    return app


def main() -> None:
    # Most of a short command is imports, which make many objects and no garbage. Collecting
    # among them, and once more on the way out, would add a quarter to its time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Python leaves these None where the descriptor is closed.
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    # The encoding need not be UTF-8, and on Windows mostly is not.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        if sys.argv[1:2] == ["run"]:
            from clfarm_cli.commands.run_application import run_if_plain

            run_if_plain(sys.argv[2:])
        try:
            app = assemble(sys.argv[1] if sys.argv[1:] else "")
            # On Windows, Typer would expand `%NAME%` and `*` even in a define.
            app(prog_name="clfarm", windows_expand_args=False)
        finally:
            _flush_results()
    except ClfarmError as error:
        _fail(error)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        cause = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "free some space on that disk" if full else "check the path and its permissions"
        _fail(InputError(cause, remedy))


def _flush_results() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _fail(error: ClfarmError) -> None:
    print(f"clfarm: {one_line(without_secrets(str(error)))}", file=sys.stderr)
    sys.exit(error.exit_status)
