"""What `clfarm run` prints. Stdout belongs to the application, so all of it goes to stderr."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from clfarm.errors import InputError
from clfarm.run.tally import Tally
from clfarm.text import count, one_line
from clfarm.units import format_seconds


def run_if_plain(arguments: list[str]) -> None:
    """Start the command without Typer, which takes longer to load than some take to run.

    This returns if there is anything to parse but the flags that users have in their launchers.
    """
    if "--" in arguments[:-1]:
        flags, command = arguments[: (end := arguments.index("--"))], arguments[end + 1 :]
        if set(flags) <= {"--stats", "--json"}:
            run_and_exit(command, stats="--stats" in flags, as_json="--json" in flags)


def run_and_exit(
    command: Sequence[str],
    record: Path | None = None,
    *,
    stats: bool = False,
    as_json: bool = False,
) -> NoReturn:
    if sys.platform != "linux":
        raise InputError("clfarm run needs Linux", "call clfarm.enable() in the application")
    if not command[0]:
        raise InputError("the command is empty", "name it after --")
    from clfarm.run.command import run_command
    from clfarm.run.process import end_as

    status, tally = run_command(command, record, explain=stats or as_json or record is not None)
    lines = list(dict.fromkeys([*tally.warnings, *tally.errors]))
    if tally.recorded:
        lines.append(f"recorded {count(len(set(tally.recorded)), 'program')} in {record}")
    if stats and not as_json:
        lines += _stats(tally)
    lines = [f"clfarm: {one_line(line)}" for line in lines] + [_as_json(tally)] * as_json
    try:
        if lines and sys.stderr:
            print(*lines, sep="\n", file=sys.stderr, flush=True)
    finally:
        end_as(status)


def _stats(tally: Tally) -> Iterator[str]:
    from clfarm.runtime.lookup import describe

    lines = [*map(describe, tally.misses), *(f"not served: {what}" for what in tally.passed)]
    for line, times in Counter(lines).items():
        yield line if times == 1 else f"{line} ({times} times)"
    totals = [count(tally.hits, "hit"), count(len(tally.misses), "miss", "misses")]
    if tally.expected_failures:
        totals.append(count(tally.expected_failures, "expected failure"))
    if tally.hits:
        totals.append(f"{format_seconds(tally.seconds_saved)} of the farm's compiling saved")
    yield ", ".join(totals)


def _as_json(tally: Tally) -> str:
    return json.dumps(
        {
            "hits": tally.hits,
            "misses": len(tally.misses),
            "expected_failures": tally.expected_failures,
            "seconds_saved": tally.seconds_saved,
            "recorded": len(set(tally.recorded)),
            "passed_through": tally.passed,
            "lookups": [lookup._asdict() for lookup in tally.lookups],
        }
    )
