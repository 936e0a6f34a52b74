"""Enough of a program, without its source, to say how another one differs from it."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from clfarm.programs.snapshot import Snapshot

# Generators hide the keyword and the attributes in macros: `KERNEL REQD_WG_SIZE(64, 1, 1) void f(`.
_NESTED = r"\((?>(?:[^()]|" * 4 + r"\([^()]*\)" + r")*)\)" * 4
_KERNEL = rf"(?:kernel|KERNEL(?<!_KERNEL))\s+(?>(?:\w+\s*{_NESTED}\s*)*)void\s+(\w+)"


class Summary(NamedTuple):
    kernel: str
    """The source's first, which versions and variants of one program mostly share."""
    options: Sequence[str]
    files: Sequence[str]
    """The start of each file's hash."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        hashes = [file.sha256[:10] for file in snapshot.program.files]
        return cls(first_kernel(snapshot.texts[0]), list(snapshot.program.options), hashes)


def first_kernel(text: str) -> str:
    match = re.search(_KERNEL, text)
    return match[1] if match else ""
