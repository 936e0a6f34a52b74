"""Enough of a program, without its source, to say how another one differs from it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from clfarm.programs import options
from clfarm.programs.snapshot import Snapshot

# Generators hide the keyword and the attributes in macros: `KERNEL REQD_WG_SIZE(64, 1, 1) void f(`.
_NESTED = r"\((?>(?:[^()]|" * 4 + r"\([^()]*\)" + r")*)\)" * 4
_KERNEL = rf"(?:kernel|KERNEL(?<!_KERNEL))\s+(?>(?:\w+\s*{_NESTED}\s*)*)void\s+(\w+)"


class Summary(NamedTuple):
    family: str
    """The source's first kernel, which versions and variants of one program mostly share."""
    options: Sequence[str]
    files: Sequence[str]
    """The start of each file's hash."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> Summary:
        hashes = [file.sha256[:10] for file in snapshot.program.files]
        return cls(first_kernel(snapshot.texts[0]), list(snapshot.program.options), hashes)


def first_kernel(text: str) -> str:
    match = re.search(_KERNEL, text)
    return match[1] if match else ""


def differences(snapshot: Snapshot, built: Summary) -> list[str]:
    """How a program differs from one that was built, in the user's terms."""
    known = set(built.files)
    found = [
        f"{path} changed"
        for path, file in zip(snapshot.paths, snapshot.program.files, strict=True)
        if file.sha256[:10] not in known
    ]
    if len(snapshot.paths) < len(built.files) and not found:
        found.append("a header that it was built with is not found now")
    found += _option_differences(snapshot.program.options, built.options)
    return found or ["its includes find the same headers in another order"]


def _option_differences(now: Sequence[str], then: Sequence[str]) -> list[str]:
    new, old = _by_name(now), _by_name(then)
    found = []
    for name in {**new, **old}:
        if name not in new:
            found.append(f"built with {old[name]}, which is not given now")
        elif name not in old:
            found.append(f"{new[name]}, built without it")
        elif new[name] != old[name]:
            found.append(f"{new[name]}, built for {old[name].partition('=')[2] or old[name]}")
    if not found and list(now) != list(then):
        found.append(f"its options are in another order, built with {' '.join(then)}")
    return found


def _by_name(arguments: Sequence[str]) -> dict[str, str]:
    shown = (argument[2:] if options.as_define(argument) else argument for argument in arguments)
    return {text.partition("=")[0]: text for text in shown}
