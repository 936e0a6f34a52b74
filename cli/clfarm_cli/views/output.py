"""Results go to stdout and notes to stderr; whatever users or drivers wrote stays text."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from clfarm.text import one_line, printable

_ID_LENGTH = 20

Cell = str | tuple[str, str]
"""Text, or text and its rich style."""


def print_json(value: Any) -> None:
    # Only the compact form takes json's fast encoder, and only people need the other.
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_result(as_json: bool, document: Any, *lines: str) -> None:
    """For a result that is a sentence or two."""
    if as_json:
        print_json(document)
    else:
        say("\n".join(filter(None, lines)))


def say(text: str = "") -> None:
    print(printable(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%F %R}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """A styled table on a terminal; plain aligned columns in a pipe."""
    cells = [[_cell(cell) for cell in row] for row in rows]
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, pad_edge=False, header_style="bold")
        for number, title in enumerate(header):
            # Ids and figures stay whole, so that they can be copied; long names give way.
            short = all(len(row[number][0]) <= _ID_LENGTH for row in cells)
            table.add_column(Text(one_line(title)), overflow="fold", no_wrap=short)
        for row in cells:
            table.add_row(*(Text(text, style) for text, style in row))
        Console().print(table)
        return
    lines = [[one_line(title) for title in header], *([text for text, _ in row] for row in cells)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    say("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def _cell(cell: Cell) -> tuple[str, str]:
    return (one_line(cell), "") if isinstance(cell, str) else (one_line(cell[0]), cell[1])
