"""Enough of a program, without its source, to say how another one differs from it."""

import re
from binascii import a2b_base64, b2a_base64, crc_hqx
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple, Self

from clfarm.text import exact_bytes

if TYPE_CHECKING:
    from clfarm.programs.snapshot import Snapshot

_MOST_LINES = 10_000
# Generators hide the keyword and the attributes in macros: `KERNEL REQD_WG_SIZE(64, 1, 1) void f(`.
_NESTED = r"\((?>(?:[^()]|" * 4 + r"\([^()]*\)" + r")*)\)" * 4
_KERNEL = rf"(?:kernel|KERNEL(?<!_KERNEL))\s+(?>(?:\w+\s*{_NESTED}\s*)*)void\s+(\w+)"


class Summary(NamedTuple):
    kernel: str
    """The source's first, which versions and variants of one program mostly share."""
    options: Sequence[str]
    files: Sequence[str]
    """The start of each file's hash."""
    lines: str = ""
    """Two bytes of a hash for each of the source's first lines, in base 64."""

    @classmethod
    def of(cls, snapshot: "Snapshot") -> Self:
        hashes = [file.sha256[:10] for file in snapshot.program.files]
        text, options = snapshot.texts[0], list(snapshot.program.options)
        lines = b2a_base64(_line_hashes(text), newline=False).decode()
        return cls(first_kernel(text), options, hashes, lines)

    def first_difference(self, text: str) -> int | None:
        """The first line in which a text differs from the source, if that is known."""
        ours, theirs = a2b_base64(self.lines), _line_hashes(text)
        if not ours or ours == theirs:
            return None
        pairs = enumerate(zip_longest(ours, theirs))
        return next(at for at, (one, other) in pairs if one != other) // 2 + 1


@lru_cache(1)
def _line_hashes(text: str) -> bytes:
    lines = exact_bytes(text).split(b"\n", _MOST_LINES)[:_MOST_LINES]
    return b"".join(crc_hqx(line, 0).to_bytes(2) for line in lines)


def first_kernel(text: str) -> str:
    match = re.search(_KERNEL, text)
    return match[1] if match else ""
