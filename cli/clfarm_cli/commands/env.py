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
            help="Print the variables that give installed binaries to unmodified applications,"
            " without `clfarm run`.",
        ),
    ] = False,
    dest: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="With --layer: use the binaries that `clfarm install --dest` put in this folder.",
        ),
    ] = None,
    shell: Annotated[
        Shell,
        typer.Option(
            metavar="sh|powershell|module",
            help="The syntax to print: POSIX shell, PowerShell or, with --layer, a Tcl module"
            " file.",
        ),
    ] = Shell.POWERSHELL if sys.platform == "win32" else Shell.SH,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Print shell variables for the local farm or the OpenCL layer.

    In a POSIX shell: eval "$(clfarm env)"

    In PowerShell: clfarm env --shell powershell | Invoke-Expression

    Windows has no local farm. There the variables name the farm of the config file.
    """
    if layer:
        _print_layer_variables(dest, shell, as_json=as_json)
        return
    if dest or shell is Shell.MODULE:
        raise InputError("--dest and --shell module need --layer", "add --layer")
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
