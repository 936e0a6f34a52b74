"""Where no sandbox keeps a compiler from other files: proof that it reads only the snapshot.

A macro can make any name, so only the driver's own preprocessor can tell. It is given a copy of the
laid-out program that has only the directives. There, each include notes its depth, and each of the
program's files says as it begins that it is the one that was opened. The copy ends in an error,
so nothing is compiled. The binary comes from the program as it is.
"""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from clfarm.programs import call_options, directives
from clfarm.programs.portable_layout import Input
from clfarm.programs.reading import scannable
from clfarm.programs.snapshot import Snapshot
from clfarm.text import exact_bytes, exact_text

_OUTSIDE, _END = "clfarm-outside", "clfarm-checked"
_CLANGS_OWN = r"std(?:int|def|bool|arg|align|noreturn)|float|limits|iso646|opencl-c(?:-base)?"
_KEPT = r"(?:el)?if(?:n?def)? .*|(?:else|endif|define|undef|line) .*|pragma \s*p(?:ush|op)_macro.*"
# A macro cannot keep the value that another has now, except bit by bit.
_BITS = [1 << bit for bit in range(8)]
_NOTE_DEPTH = "".join(
    f"#undef CLFARM_{bit}\n#if __INCLUDE_LEVEL__ & {bit}\n#define CLFARM_{bit}\n#endif\n"
    for bit in _BITS
)
_NOTED_DEPTH = " + ".join(f"{bit} * defined(CLFARM_{bit})" for bit in _BITS)
_FILE = f"""\
#if defined(CLFARM_INCLUDING) && __INCLUDE_LEVEL__ != 1 + {_NOTED_DEPTH}
#error {_OUTSIDE} an include
#endif
#undef CLFARM_INCLUDING
#if defined(CLFARM_ONCE_{{number}}) || defined(CLFARM_IMPORTING) && defined(CLFARM_READ_{{number}})
#undef CLFARM_IMPORTING
#else
#define CLFARM_READ_{{number}}
#if defined(CLFARM_IMPORTING) || {{once:d}}
#define CLFARM_ONCE_{{number}}
#endif
#undef CLFARM_IMPORTING
{{body}}
#endif
"""


def is_needed(snapshot: Snapshot) -> bool:
    """A layout points each include that a portable program spells out at its file."""
    program, texts = snapshot.program, snapshot.texts
    if program.widened or any(re.search(r"\bembed\b", text) for text in texts):
        return True
    calls = program.call.walk() if program.call else ()
    options = [one.options for one in calls]
    return bool(options) and any(re.search("include|import|imacros", t) for t in (*options, *texts))


def instrumented(given: Input, folder: Path) -> tuple[Input, ...]:
    """Rewrite the files that were laid out for `given`. Returns each call that reads a source."""
    numbers = itertools.count()
    # The links to one file are one file.
    files = {path.stat().st_ino or path: path for path in _files(folder)}
    for path in files.values():
        path.write_bytes(_file(path.read_bytes(), next(numbers)))
    return tuple(_calls(given, folder, numbers))


def objection(log: bytes) -> str | None:
    """What is wrong, given the log of one of those calls."""
    text = log.decode(errors="replace")
    if found := re.search(rf"{_OUTSIDE} ([^\n\"]*)", text):
        return (
            f"{found[1].strip()} reads a file of the worker that is no part of the program;"
            " give its folder with -I, and include it by a relative name"
        )
    if _END not in text:
        return (
            "the worker is unconfined, and cannot confirm which headers the program reads;"
            " build the program on a Linux worker with Landlock"
        )
    return None


def _files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _calls(given: Input, folder: Path, numbers: Iterator[int]) -> Iterator[Input]:
    for part in given.inputs:
        yield from _calls(part, folder, numbers)
    if given.kind != "link":
        outside = "".join(map(_refusal, _forced(given, folder)))
        start = f'#pragma clang diagnostic ignored "-Weverything"\n{outside}'.encode()
        source = start + _file(given.source, next(numbers)) + f"#error {_END}\n".encode()
        headers = tuple((name, _file(text, next(numbers))) for name, text in given.headers)
        yield dataclasses.replace(given, source=source, headers=headers)


def _forced(given: Input, folder: Path) -> Iterator[str]:
    """The options, such as `-include`, that would read a file outside with no directive."""
    options, top = exact_text(given.options), os.path.realpath(folder)
    places = ["", *call_options.operands(options, call_options.FOLDER_FLAGS)]
    for name in call_options.operands(options, call_options.FILE_FLAGS):
        paths = (Path(given.folder, place, name).resolve() for place in places)
        if any(path.is_file() and not path.is_relative_to(top) for path in paths):
            yield f"-include {name}"


def _file(data: bytes, number: int) -> bytes:
    text = scannable(exact_text(data))
    body = "\n".join(_directive(*found, number) for found in directives.every_line(text))
    once = "_Pragma" in text and re.search(r'_Pragma\s*\(\s*"\s*once', directives.code(text))
    return exact_bytes(_FILE.format(number=number, once=bool(once), body=body))


def _directive(keyword: str, rest: str, number: int) -> str:
    # The empty line ends one whose last character is a backslash.
    line = f"#{keyword} {rest}\n"
    if keyword == "embed":
        return _refusal(f"{keyword} {rest}")
    if (keyword, rest.split()) == ("pragma", ["once"]):
        return f"#define CLFARM_ONCE_{number}"
    if keyword not in directives.INCLUDES:
        return line if re.match(_KEPT, line[1:]) else ""
    if re.fullmatch(rf'\s*[<"](?:{_CLANGS_OWN})\.h[">]\s*', rest):
        return line
    if keyword == "import":
        line = f"#define CLFARM_IMPORTING\n#include {rest}\n"
    unanswered = f"#ifdef CLFARM_INCLUDING\n{_refusal(f'{keyword} {rest}')}#endif"
    return f"{_NOTE_DEPTH}#define CLFARM_INCLUDING\n{line}\n{unanswered}"


def _refusal(what: str) -> str:
    """An `#error` that names it. Nothing in the name can begin a comment or a literal."""
    shown = " ".join(re.sub(r"[^\w()<>.,:/+-]|(?<=/)/", " ", what[:200], flags=re.ASCII).split())
    return f"#error {_OUTSIDE} {shown}\n"
