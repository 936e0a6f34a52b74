"""The names through which a driver's predefined macros could change a program."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from clfarm.programs import directives
from clfarm.programs.reading import scannable
from clfarm.programs.snapshot import Snapshot

EXTENSIONS = "(extensions)"
"""Stands for the device's extensions, where `##` may make more names than can be asked for."""
COMPILER = "(compiler)"
"""Likewise, the driver's version and the family. They must also be the same to link an object."""

_NAME = r"(?a)\b[A-Za-z_]\w*"
# Outside a condition, only a name that is spelled as drivers spell their macros is counted.
_MACRO_NAME = r"(?a)\b(?:_\w+|cl_\w+|[A-Z][A-Z0-9]*_\w+|[A-Z]{3,}\b)"
_HASH = r"(?m)^[ \t\f\v]*(?:#|%:)[ \t\f\v]*"
# These are the preprocessor's own, and have no value that belongs to the driver.
_BUILT_IN = (
    r"defined|_Pragma|__(?:has|is|building)_\w+|__VA_\w+"
    r"|__(?:LINE|FILE|FILE_NAME|BASE_FILE|COUNTER|INCLUDE_LEVEL|DATE|TIME|TIMESTAMP|MODULE)__"
)
# Any two words that a condition reaches may be pasted into one name.
_MOST_PARTS = 24
_Bodies = Mapping[str, list[str]]


class Visible(NamedTuple):
    standards: tuple[str, ...]
    """The values of `-cl-std` that it is compiled with; an empty one is the driver's default."""
    tested: frozenset[str]
    """Of these, it also matters if a driver does not define one."""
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
    tested = _tested(set(conditions), bodies)
    if any(name.startswith(("__has_", "__is_")) and "include" not in name for name in tested):
        tested.add("__VERSION__")
    if call and not call.executable:
        tested.add(COMPILER)
    standards = {["", *re.findall(r"-cl-std=([\w.+]+)", options)][-1] for options in given}
    if any(standards):
        tested.add("__OPENCL_C_VERSION__")
    used = set(re.findall(_MACRO_NAME, " ".join([code, *(b for v in bodies.values() for b in v)])))
    # Code can also tell that one of a driver's own names is undefined, by quoting or pasting it.
    tested |= {name for name in used if name.startswith(("__", "cl_", "CL_"))}
    return Visible(
        tuple(sorted(standards)), frozenset(_askable(tested)), frozenset(_askable(used - tested))
    )


def _reached(conditions: Iterable[str], bodies: _Bodies) -> set[str]:
    """The conditions, and every definition that one of them could expand to."""
    texts: set[str] = set()
    waiting = list(conditions)
    while waiting:
        if (text := waiting.pop()) not in texts:
            texts.add(text)
            waiting += (body for name in re.findall(_NAME, text) for body in bodies.get(name, ()))
    return texts


def _tested(conditions: set[str], bodies: _Bodies) -> set[str]:
    texts, stand_ins = _reached(conditions, bodies), set()
    for condition in conditions if _pastes(texts) else ():
        own = _reached([condition], bodies)
        if pastes := _pastes(own):
            parts = set(re.findall(r"(?a)\w+", " ".join(own)))
            if pastes > 1 or len(parts) > _MOST_PARTS:
                stand_ins |= {COMPILER, EXTENSIONS}
            if len(parts) <= _MOST_PARTS:
                texts |= _reached((first + second for first in parts for second in parts), bodies)
    return {*re.findall(_NAME, " ".join(texts)), *stand_ins}


def _pastes(texts: Iterable[str]) -> int:
    return sum(text.count("##") + text.count("%:%:") for text in texts)


def _askable(names: Iterable[str]) -> Iterator[str]:
    return (name for name in names if not re.fullmatch(_BUILT_IN, name))
