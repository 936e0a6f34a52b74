"""What `clfarm run` prints. Stdout belongs to the application, so all of it goes to stderr."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from clfarm.intercept.stats import Stats
from clfarm.text import count, one_line
from clfarm.units import format_seconds


def print_run(stats: Stats, record: Path | None, *, show_stats: bool, as_json: bool) -> None:
    lines = list(dict.fromkeys([*stats.warnings, *stats.errors]))
    if stats.recorded:
        lines.append(f"recorded {count(len(set(stats.recorded)), 'program')} in {record}")
    if show_stats and not as_json:
        lines += _summary(stats)
    lines = [f"clfarm: {one_line(line)}" for line in lines] + [_as_json(stats)] * as_json
    if lines and sys.stderr:
        print(*lines, sep="\n", file=sys.stderr, flush=True)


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
