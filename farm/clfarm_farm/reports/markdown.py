"""A report as Markdown, short enough for a CI summary or a comment."""

import re
from collections import Counter
from collections.abc import Sequence

from clfarm.text import count, one_line, printable
from clfarm_farm.builds.wording import evidence
from clfarm_farm.reports.report import Report

_MOST_ITEMS = 50
_LONGEST_SPAN = 300
_LONGEST_BLOCK = 2000


def render(report: Report) -> str:
    parts = [f"## {_span(report.title)}: {report.headline}"]
    parts += _section("", [f"- {name}: {_span(text)}" for name, text in report.facts.items()])
    parts += _section("Problems", [f"- {_span(text)}" for text in report.problems])
    changes = [
        f"- {f'**{change.title}**' if change.regression else change.title}, cause: {change.cause}."
        f" {_span(change.program)} on {_span(', '.join(devices))}: {_span(change.detail)}"
        for change, devices in report.findings
    ]
    parts += _section("Changes", changes)
    parts += _section("Devices", _devices(report))
    failures = [
        f"{_span(row.entry.name)} on {_span(report.titles[row.entry.fingerprint])}\n\n"
        f"{_block(report.explain(row))}\n"
        for row in report.failing
    ]
    parts += _section("Failures", failures)
    parts += _section("Notes", [f"- {_span(text)}" for text in report.remarks])
    return "\n\n".join(parts) + "\n"


def _devices(report: Report) -> list[str]:
    asked = Counter(row.entry.fingerprint for row in report.rows)
    good = Counter(row.entry.fingerprint for row in report.rows if row.acceptable)
    marks = {row.entry.fingerprint: evidence(row.device) for row in report.rows}
    lines = [
        f"- {_span(title)}: {good[key]:,} of {count(asked[key], 'build')} good"
        + (f" ({marks[key]})" if marks.get(key) else "")
        for key, title in report.titles.items()
    ]
    changes = report.comparison.devices if report.comparison else ()
    return lines + [f"- {_span(change.device)}: {_span(change.detail)}" for change in changes]


def _section(title: str, items: Sequence[str]) -> list[str]:
    if not items:
        return []
    more = [f"… and {len(items) - _MOST_ITEMS:,} more."] if items[_MOST_ITEMS:] else []
    return [*[f"### {title}"] * bool(title), "\n".join(items[:_MOST_ITEMS]).rstrip(), *more]


def _span(text: str) -> str:
    """As code: escaped text would still become links and mentions on GitHub."""
    text = one_line(text)[:_LONGEST_SPAN] or " "
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _block(text: str) -> str:
    text = printable(text)[:_LONGEST_BLOCK]
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
