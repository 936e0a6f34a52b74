"""The names through which a driver's predefined macros could change a program."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clfarm.programs import directives
from clfarm.programs.reading import scannable
from clfarm.programs.snapshot import Snapshot

EXTENSIONS = "(extensions)"
"""Stands for every extension's macro, where `##` may put the name of one together."""
COMPILER = "(compiler)"
"""Stands for the driver's version and the family, which must be the same to link an object."""

_NAME = r"(?a)\b[A-Za-z_]\w*"
# Outside a condition, only a name that is spelled as drivers spell their macros is counted.
_MACRO_NAME = r"(?a)\b(?:_\w+|cl_\w+|[A-Z][A-Z0-9]*_\w+|[A-Z]{3,}\b)"
_HASH = r"(?m)^[ \t\f\v]*(?:#|%:)[ \t\f\v]*"
# These are the preprocessor's own, and have no value that belongs to the driver.
_BUILT_IN = (
    r"defined|_Pragma|__(?:has|is|building)_\w+|__VA_\w+"
    r"|__(?:LINE|FILE|FILE_NAME|BASE_FILE|COUNTER|INCLUDE_LEVEL|DATE|TIME|TIMESTAMP|MODULE)__"
)


class Visible(NamedTuple):
    standards: tuple[str, ...]
    """The values of `-cl-std` that it is compiled with; an empty one is the driver's default."""
    tested: frozenset[str]
    """Conditions depend on these, so it also matters if a driver does not define one."""
    used: frozenset[str]


def visible_macros(snapshot: Snapshot) -> Visible:
    call = snapshot.program.call
    given = [one.options for one in call.walk() if one.kind != "link"] if call else []
    given = given or [" ".join(snapshot.program.options)]
    code = "\n".join(directives.code(scannable(text)) for text in snapshot.texts)
    bodies = defaultdict(list)
    for name, body in re.findall(rf"{_HASH}define[ \t]+(\w+)(.*)", code):
        bodies[name].append(body)
    for options in given:
        for name, body in re.findall(r"(?s)-D\s*[\"']?(\w+)(.*?)(?=\s[\"']?-D|\Z)", options):
            bodies[name].append(body)
    conditions = re.findall(rf"{_HASH}(?:el)?if(?:n?def)?\b(.*)", code)
    tested = _reached(conditions, bodies)
    if any(name.startswith(("__has_", "__is_")) and "include" not in name for name in tested):
        tested.add("__VERSION__")
    if call and not call.executable:
        tested.add(COMPILER)
    standards = {["", *re.findall(r"-cl-std=([\w.+]+)", options)][-1] for options in given}
    if any(standards):
        tested.add("__OPENCL_C_VERSION__")
    used = set(re.findall(_MACRO_NAME, " ".join([code, *(b for v in bodies.values() for b in v)])))
    return Visible(
        tuple(sorted(standards)), frozenset(_askable(tested)), frozenset(_askable(used - tested))
    )


def _reached(conditions: list[str], bodies: dict[str, list[str]]) -> set[str]:
    """The names in the conditions, and in every definition that one of them could expand to."""
    names: set[str] = set()
    waiting = list(conditions)
    while waiting:
        text = waiting.pop()
        if "##" in text or "%:%:" in text:
            names.add(EXTENSIONS)
        for name in set(re.findall(_NAME, text)) - names:
            names.add(name)
            waiting += bodies.get(name, ())
    return names


def _askable(names: Iterable[str]) -> Iterator[str]:
    return (name for name in names if not re.fullmatch(_BUILT_IN, name))
