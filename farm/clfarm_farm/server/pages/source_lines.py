"""The lines of source around each of a build's diagnostics."""

from collections.abc import Sequence
from typing import NamedTuple

from clfarm.text import exact_bytes
from clfarm_farm.builds.result import Message, Row

_LINES_AROUND = 3
_LONGEST_LINE = 240


class SourceLine(NamedTuple):
    number: int
    text: str
    column: int | None = None
    """The index in `text` of the character that the diagnostic points at."""


class Excerpt(NamedTuple):
    message: Message
    lines: list[SourceLine]


def excerpts(row: Row, texts: Sequence[str], most: int) -> list[Excerpt]:
    """Past `most`, errors are the last to be left out. Without `texts`, each has only its line."""
    pairs = list(zip(row.build.diagnostics, row.messages(), strict=True))
    kept = sorted(range(len(pairs)), key=lambda index: pairs[index][1].severity != "error")[:most]
    # Split as bytes, as a worker does: a form feed ends no line for a compiler.
    named = {diagnostic.file for diagnostic, _ in pairs}
    files = {n: exact_bytes(text).splitlines() for n, text in enumerate(texts) if n in named}
    return [
        Excerpt(message, _around(message, [] if one.file is None else files.get(one.file, [])))
        for one, message in (pairs[index] for index in sorted(kept))
    ]


def _around(message: Message, lines: Sequence[bytes]) -> list[SourceLine]:
    if not message.line or message.source is None:
        return []
    if message.line > len(lines):
        return [_line(message.line, message.source.encode(), message.column)]
    first, last = max(message.line - _LINES_AROUND, 1), message.line + _LINES_AROUND
    return [
        _line(number, data, message.column if number == message.line else None)
        for number, data in enumerate(lines[first - 1 : last], first)
    ]


def _line(number: int, data: bytes, column: int | None) -> SourceLine:
    """A compiler counts columns in bytes. Of a long line, the part around the column is kept."""
    at = column - 1 if column and column <= len(data) + 1 else None
    start = (at or 0) - _LONGEST_LINE // 2 if (at or 0) >= _LONGEST_LINE else 0
    end = start + _LONGEST_LINE

    def text(stop: int) -> str:
        return "…" * (start > 0) + data[start:stop].decode(errors="replace")

    shown = text(end) + "…" * (len(data) > end)
    return SourceLine(number, shown, None if at is None else len(text(at)))
