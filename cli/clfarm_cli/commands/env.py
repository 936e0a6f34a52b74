"""`clfarm env`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from clfarm.errors import InputError
from clfarm.intercept.environment import for_layer_alone, with_additions
from clfarm_cli.commands import arguments
from clfarm_cli.views import shell_scripts
from clfarm_cli.views.output import note, print_json
from clfarm_cli.views.shell_scripts import Shell
from clfarm_workers.local.shell_variables import shell_variables

app = typer.Typer()


@app.command()
def env(
    layer: Annotated[
        bool,
        typer.Option(
            "--layer",
            help="Print instead what has unmodified applications served without `clfarm run`.",
        ),
    ] = False,
    dest: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="With --layer: the folder that `install --dest` fills."),
    ] = None,
    shell: Annotated[
        Shell,
        typer.Option(help="Print for a POSIX shell, PowerShell or, with --layer, a Tcl module."),
    ] = Shell.POWERSHELL if sys.platform == "win32" else Shell.SH,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Print the variables for the local farm, or for the layer.

    Use it as: eval "$(clfarm env)"

    Or: clfarm env --shell powershell | Invoke-Expression

    On Windows, which has no local farm, it prints those of the farm in the config file.
    """
    if layer:
        _print_layer_variables(dest, shell, as_json=as_json)
        return
    if dest or shell is Shell.MODULE:
        raise InputError("--dest and --shell module go with --layer", "add --layer")
    variables = shell_variables()
    if as_json:
        print_json(variables)
    else:
        _print_commands(shell_scripts.assignments(variables, shell))


def _print_layer_variables(dest: Path | None, shell: Shell, *, as_json: bool) -> None:
    additions = for_layer_alone(dest)
    if dest and not os.path.isdir(os.path.expanduser(dest)):
        note(f"warning: {dest} is not a folder yet; fill it with clfarm install --dest")
    if as_json:
        made, names = with_additions(os.environ, additions), [one.variable for one in additions]
        print_json({name: made[name] for name in names if name in made})
        return
    _print_commands(shell_scripts.changes(additions, shell))


def _print_commands(lines: list[str]) -> None:
    # A path need not be text in the encoding of stdout.
    sys.stdout.buffer.write(os.fsencode("\n".join([*lines, ""])))
