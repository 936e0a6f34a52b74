"""What `clfarm run` prints. Stdout belongs to the application, so all of it goes to stderr."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from clfarm.errors import InputError
from clfarm.intercept.stats import Stats
from clfarm.system import IS_SUPPORTED
from clfarm.text import count, one_line
from clfarm.units import format_seconds


def run_if_plain(arguments: list[str]) -> None:
    """Start the command without Typer, which takes longer to load than some take to run.

    This returns if there is anything to parse but the flags that users have in their launchers.
    """
    if "--" in arguments[:-1]:
        flags, command = arguments[: (end := arguments.index("--"))], arguments[end + 1 :]
        if set(flags) <= {"--stats", "--json"}:
            run_and_exit(command, show_stats="--stats" in flags, as_json="--json" in flags)


def run_and_exit(
    command: Sequence[str],
    record: Path | None = None,
    *,
    show_stats: bool = False,
    as_json: bool = False,
) -> NoReturn:
    if not IS_SUPPORTED:
        raise InputError(
            "clfarm run needs Linux or Windows", "call clfarm.enable() in the application"
        )
    if not command[0]:
        raise InputError("the command is empty", "name it after --")
    from clfarm.intercept.child_command import end_as
    from clfarm.intercept.command import run_command

    status, stats = run_command(
        command, record, explain=show_stats or as_json or record is not None
    )
    lines = list(dict.fromkeys([*stats.warnings, *stats.errors]))
    if stats.recorded:
        lines.append(f"recorded {count(len(set(stats.recorded)), 'program')} in {record}")
    if show_stats and not as_json:
        lines += _summary(stats)
    lines = [f"clfarm: {one_line(line)}" for line in lines] + [_as_json(stats)] * as_json
    try:
        if lines and sys.stderr:
            print(*lines, sep="\n", file=sys.stderr, flush=True)
    finally:
        end_as(status)


def _summary(stats: Stats) -> Iterator[str]:
    from clfarm.binaries.lookup_log import describe

    lines = [
        *map(describe, stats.misses),
        *(f"not served: {what}" for what in stats.passed_through),
        *(f"unfinished: {what}" for what in stats.unfinished),
        *dict.fromkeys(stats.generic),
    ]
    for line, times in Counter(lines).items():
        yield line if times == 1 else f"{line} ({times} times)"
    totals = [count(stats.hits, "hit"), count(len(stats.misses), "miss", "misses")]
    if stats.passed_through:
        totals.append(f"{len(stats.passed_through):,} passed through")
    if stats.unfinished:
        totals.append(f"{len(stats.unfinished):,} unfinished")
    if stats.expected_failures:
        totals.append(count(stats.expected_failures, "expected failure"))
    if stats.hits:
        totals.append(f"about {format_seconds(stats.seconds_saved)} saved on a first run")
    yield ", ".join(totals)


def _as_json(stats: Stats) -> str:
    return json.dumps(
        {
            "hits": stats.hits,
            "misses": len(stats.misses),
            "expected_failures": stats.expected_failures,
            "seconds_saved": stats.seconds_saved,
            "recorded": len(set(stats.recorded)),
            "passed_through": stats.passed_through,
            "unfinished": stats.unfinished,
            "generic": list(dict.fromkeys(stats.generic)),
            "lookups": [one._asdict() | one.details | {"note": one.note} for one in stats.lookups],
        }
    )
