"""From a compiler's log to diagnostics."""

import re
from collections.abc import Sequence
from typing import Literal

from clfarm.devices.build_logs import with_user_paths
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


def parse(log: str, texts: Sequence[str]) -> tuple[Diagnostic, ...]:
    """The distinct diagnostics of a log about these files; errors are the last to be cut."""
    # Files go by number until they are shown, since each submitter has their own paths.
    log = with_user_paths(log, [f"<file {number}>" for number in range(len(texts))])
    own = (form for driver in drivers.ALL for form in driver.diagnostic_forms)
    filled = [form.format(severity=_SEVERITY, place=_PLACE) for form in own]
    forms = [re.compile(form, re.IGNORECASE) for form in (*filled, *_FORMS)]
    lines: dict[int, list[str]] = {}
    found: dict[Diagnostic, None] = {}
    for entry in log.split("\n"):
        match = next(filter(None, (form.match(entry[: 4 * _LONGEST]) for form in forms)), None)
        if match is None:
            continue
        parts = match.groupdict()
        place = re.fullmatch(r"<file (\d+)>", parts.get("file") or "")
        # Only some drivers name the warning's flag, and the message should match across them.
        message = re.sub(r" \[-W\S+\]$", "", parts["message"].strip())
        file = line = column = text = None
        if place and int(place[1]) < len(texts):
            file, line = int(place[1]), int(parts["line"])
            column = int(parts["column"]) if parts.get("column") else None
            source = lines.get(file) or lines.setdefault(file, texts[file].split("\n"))
            text = source[line - 1][:_LONGEST] if 0 < line <= len(source) else None
        elif parts.get("file"):
            message = f"{parts['file']}:{parts['line']}: {message}"
        severity = _MILD.get(parts["severity"].lower(), "error")
        found[Diagnostic(severity, file, line, column, message[:_LONGEST], text)] = None
    kept = set(sorted(found, key=lambda diagnostic: diagnostic.severity != "error")[:MOST])
    return tuple(diagnostic for diagnostic in found if diagnostic in kept)
