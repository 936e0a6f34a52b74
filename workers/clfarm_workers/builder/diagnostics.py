"""From a compiler's log to diagnostics."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from clfarm.devices.build_logs import with_user_paths
from clfarm.programs.program import Program
from clfarm.text import exact_bytes
from clfarm_farm.builds.build import Diagnostic
from clfarm_workers import drivers

MOST = 100
_LONGEST = 500
_SEVERITY = r"(?P<severity>(?:fatal |catastrophic )?error|warning|note|fatal)"
_MILD: dict[str, Literal["error", "warning", "note"]] = {"warning": "warning", "note": "note"}
_PLACE = r"(?P<file>\S.*?):(?P<line>\d{1,9})(?::(?P<column>\d{1,9}))?"
_FORMS = (
    # Clang, and so NVIDIA, Mesa, AMD, Intel and Oclgrind.
    rf"{_PLACE}: {_SEVERITY}: (?P<message>.*)",
    # The EDG front end of older drivers.
    rf'"(?P<file>.+)", line (?P<line>\d{{1,9}}): {_SEVERITY}: (?P<message>.*)',
    # No place: the linker, a bad option.
    rf"(?:[\w.-]+: |\(\d+\): ?)?{_SEVERITY} *: +(?P<message>.*)",
)


def own_names(program: Program, paths: Sequence[str]) -> dict[str, int]:
    """The numbers of the files that a compiler sees under their own names, by base name.

    A name that two files share is left out, so such a diagnostic keeps its place as text.
    """
    names = ["", *paths[1:]] if program.call else program.names
    bases = [os.path.basename(name) for name in names]
    counts = Counter(bases)
    return {base: number for number, base in enumerate(bases) if base and counts[base] == 1}


def parse(
    log: str, texts: Sequence[str], names: Mapping[str, int] = {}, source: int = 0
) -> tuple[Diagnostic, ...]:
    """The distinct diagnostics of a log about these files; errors are the last to be cut.

    `names` are from `own_names`. `source` is the file that the compiler was handed.
    """
    # Files go by number until they are shown, since each submitter has their own paths.
    numbers = {f"<file {number}>": number for number in range(len(texts))}
    log = with_user_paths(log, [f"<file {source}>", *list(numbers)[1:]])
    numbers |= {name: number for name, number in names.items() if number < len(texts)}
    own = (form for driver in drivers.ALL for form in driver.diagnostic_forms)
    filled = [form.format(severity=_SEVERITY, place=_PLACE) for form in own]
    forms = [re.compile(form, re.IGNORECASE) for form in (*filled, *_FORMS)]
    lines: dict[int, list[bytes]] = {}
    found: dict[Diagnostic, None] = {}
    for entry in log.split("\n"):
        match = next(filter(None, (form.match(entry[: 4 * _LONGEST]) for form in forms)), None)
        if match is None:
            continue
        parts = match.groupdict()
        file = numbers.get(os.path.basename(parts.get("file") or ""))
        # Only some drivers name the warning's flag, and the message should match across them.
        message = re.sub(r" \[-W\S+\]$", "", parts["message"].strip())
        line = column = text = None
        if file is not None:
            line = int(parts["line"])
            column = int(parts["column"]) if parts.get("column") else None
            if file not in lines:
                lines[file] = exact_bytes(texts[file]).splitlines()
            if 0 < line <= len(lines[file]):
                text = lines[file][line - 1].decode(errors="replace")[:_LONGEST]
        elif parts.get("file"):
            message = f"{parts['file']}:{parts['line']}: {message}"
        severity = _MILD.get(parts["severity"].lower(), "error")
        found[Diagnostic(severity, file, line, column, message[:_LONGEST], text)] = None
    kept = set(sorted(found, key=lambda diagnostic: diagnostic.severity != "error")[:MOST])
    return tuple(diagnostic for diagnostic in found if diagnostic in kept)
