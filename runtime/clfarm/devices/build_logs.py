"""A compiler's log in the user's own paths, whichever driver wrote it."""

import re
from collections.abc import Mapping, Sequence
from typing import Protocol

from clfarm.devices import drivers
from clfarm.programs.paths import ALIAS
from clfarm.programs.portable_layout import NAMING_LINES
from clfarm.programs.program import Program

# Only from the start of a word: tried at every letter, a log of long words would take minutes.
# A path with a drive may hold spaces, as it ends at the next colon.
_PATH = r"""(?<![^\s'"<(:=])(?:(?<!\w)[A-Za-z]:[/\\][^:"\n]*|[^\s'"<(:=]*)"""
# As `programs.portable_layout.lay_out` names them.
_FILE = rf"{_PATH}clfarm-file-(\d+)\.h"
_FOLDER = rf"{_PATH}clfarm-(?:missing|(?:search|scope-\d+)(?:/_)*)[/\\]"
# What drivers call the text that they were handed.
_USUAL = (r"(?<![\w/.-])(?:input|program)\.cl", "<source>", "<stdin>")
_UNNAMED = "|".join([*(name for driver in drivers.ALL for name in driver.source_names), *_USUAL])
# As `programs.call_layout.lay_out_call` names them.
_CALL_FOLDER = rf"{_PATH}{ALIAS}\d+[/\\]"
_FROM = "In file included from "
# Only a text that `lay_out` wrote around the source includes file 0, or has this name.
_WRAPPER = (
    rf"{_FROM}(?:<command line>:\d+:\n|(?:{_UNNAMED}|\d):1:\n"
    rf"(?=(?:{_FROM})?(?:{_PATH}clfarm-file-0\.h|<source>):))"
)


class PlacedProgram(Protocol):
    """Where a program's files lie on this machine, as a `Snapshot` says it."""

    @property
    def paths(self) -> Sequence[str]: ...
    @property
    def aliases(self) -> Mapping[str, str]: ...


def for_application(log: str, program: PlacedProgram) -> str:
    """A label's log, with its files called what they are called on this machine."""
    paths = dict(enumerate(program.paths))
    log = re.sub(_FILE, lambda match: paths.get(int(match[1][:9]), match[0]), log)

    def folder(match: re.Match[str]) -> str:
        path = program.aliases.get(match[1], f"/{match[1]}")
        return path.removesuffix("/") + "/" if match[2] else path

    return re.sub(rf"/({ALIAS}\d+)(/)?", folder, log)


def with_own_lines(log: str, program: Program) -> str:
    """A compiler's log, with the lines of files that `with_name` has named counted as before.

    NVIDIA's log takes no notice of `#line`, and so still has the name that the layout gave.
    """
    if program.call and program.call.names:
        files = rf"{_CALL_FOLDER}[^:\n]*"
    elif program.names:
        files = f"{_FILE}|<kernel>" if program.names[0] else _FILE
    else:
        return log

    def place(match: re.Match[str]) -> str:
        return f"{match['file']}:{max(1, int(match['line']) - NAMING_LINES)}"

    return re.sub(rf"(?P<file>{files}):(?P<line>\d{{1,9}})(?=:)", place, log)


def without_layout(log: str) -> str:
    """A compiler's log, less the lines and folders that only `lay_out` has brought into it."""
    return re.sub(_FOLDER, "", re.sub(_WRAPPER, "", log))


def with_user_paths(log: str, paths: Sequence[str]) -> str:
    """A compiler's log, with the snapshot's files called what the user calls them."""

    def path(match: re.Match[str]) -> str:
        number = int(match[1][:9]) if match[1] else 0
        return paths[number] if number < len(paths) else match[0]

    log = without_layout(log)
    if ALIAS in log:
        log = re.sub(_CALL_FOLDER, "", log)
    # Intel's compilers call the source by a number.
    return re.sub(rf"{_FILE}|{_UNNAMED}|(?<={_FROM})\d(?=:)", path, log)
