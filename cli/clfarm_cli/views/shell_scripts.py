"""Variables as commands for a shell. A shell reads these, so they are quoted and not escaped."""

import re
import shlex
from collections.abc import Iterable, Mapping
from enum import StrEnum

from clfarm.intercept.environment import Addition


class Shell(StrEnum):
    SH = "sh"
    POWERSHELL = "powershell"
    MODULE = "module"


def assignments(variables: Mapping[str, str], shell: Shell) -> list[str]:
    if shell is Shell.POWERSHELL:
        return [f"$env:{name} = {_powershell_text(value)}" for name, value in variables.items()]
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]


def changes(additions: Iterable[Addition], shell: Shell) -> list[str]:
    if shell is Shell.MODULE:
        return ["#%Module1.0", *map(_module_command, additions)]
    return list(map(_powershell_command if shell is Shell.POWERSHELL else _sh_command, additions))


def _powershell_text(text: str) -> str:
    """In ASCII, since PowerShell reads a command's output in the console's code page."""

    def escaped(match: re.Match[str]) -> str:
        units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        return "".join(f"$([char]0x{unit})" for unit in units)

    return '"' + re.sub(r"[^ -~]", escaped, re.sub(r'(?=[`$"])', "`", text)) + '"'


def _powershell_command(one: Addition) -> str:
    variable, value = f"$env:{one.variable}", _powershell_text(one.value)
    if one.place == "default":
        return f"if ($null -eq {variable}) {{ {variable} = {value} }}"
    entries = f"{value}, {variable}" if one.place == "first" else f"{variable}, {value}"
    applies = f"({variable} -split ':') -cnotcontains {value}"
    if one.unless:
        applies += f" -and $env:{one.unless.variable} -cnotlike '*{one.unless.suffix}'"
    return f"if ({applies}) {{ {variable} = (({entries}) | Where-Object {{ $_ }}) -join ':' }}"


def _sh_command(one: Addition) -> str:
    name, value = one.variable, shlex.quote(one.value)
    if one.place == "default":
        return f'[ -n "${{{name}+set}}" ] || export {name}={value}'
    before, after = f'"${{{name}:+${name}:}}"', f'"${{{name}:+:${name}}}"'
    joined = value + after if one.place == "first" else before + value
    command = f'case ":${{{name}-}}:" in *:{value}:*) ;; *) export {name}={joined} ;; esac'
    if one.unless:
        other, suffix = one.unless
        return f'case "${{{other}-}}" in *{suffix}) ;; *) {command} ;; esac'
    return command


def _module_command(one: Addition) -> str:
    name = one.variable
    value = '"' + re.sub(r'(?=[\\"$\[\]{}])', r"\\", one.value) + '"'
    if one.place == "default":
        # Unloading undoes the commands that it reaches, so this must hold once it is loaded too.
        applies = f"![info exists env({name})] || $env({name}) eq {value}"
        return f"if {{{applies}}} {{\n  setenv {name} {value}\n}}"
    command = f"{'prepend' if one.place == 'first' else 'append'}-path {name} {value}"
    if one.unless:
        other, suffix = one.unless
        applies = f"![info exists env({other})] || ![string match *{suffix} $env({other})]"
        return f"if {{{applies}}} {{\n  {command}\n}}"
    return command
