"""A report as one HTML page that loads nothing.

The verdict, the changes, the failures and the matrix are in the markup. A build's details and the
charts are drawn on demand from data in the page, which keeps 10,000 builds quick to open.
"""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from clfarm.text import count, one_line, printable
from clfarm.units import format_bytes, format_seconds
from clfarm_farm.builds import wording
from clfarm_farm.builds.result import Row
from clfarm_farm.reports import charts
from clfarm_farm.reports.readings import has_run
from clfarm_farm.reports.report import Report

_TEMPLATES = files("clfarm_farm.reports") / "templates"
_MOST_LISTED = 100


class _Cell(NamedTuple):
    number: int
    classes: str
    """Its state, then what the filters look for."""
    text: str
    mark: str


def base_style() -> str:
    """The look that the server's pages share with a report."""
    return _read("base.css")


def policy() -> str:
    """The Content-Security-Policy under which only a report's own style and script work."""
    style, script = map(_policy_hash, _style_and_script())
    return f"default-src 'none'; style-src '{style}'; script-src '{script}'"


def new_environment(loader: jinja2.BaseLoader | None = None) -> jinja2.Environment:
    """For templates that show users' text, which stays text."""
    return jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )


def render(report: Report, links: Sequence[tuple[str, str]] = ()) -> str:
    """`links` has the text and the URL of each page that a server puts above the report."""
    style, script = _style_and_script()
    environment = new_environment()
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    matrix: dict[str, dict[str, _Cell]] = defaultdict(dict)
    for number, row in enumerate(report.rows):
        matrix[row.entry.name][row.entry.fingerprint] = _cell(number, row, report)
    failures: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in report.failing:
        failures[row.entry.name, report.explain(row)].append(report.titles[row.entry.fingerprint])
    trends = charts.trends(report.history, report.rows) if report.history else None
    return environment.from_string(_read("page.html")).render(
        report=report,
        when=datetime.fromtimestamp(report.created, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        evidence=wording.evidence,
        devices=report.result.submission.devices if report.result else {},
        matrix=sorted(matrix.items(), key=lambda item: (_urgency(item[1]), item[0])),
        failures=list(failures.items()),
        most=_MOST_LISTED,
        count=count,
        data={
            "devices": [one_line(title) for title in report.titles.values()],
            "builds": [_details(row, report) for row in report.rows],
            "trends": trends,
        },
        style=Markup(style),
        script=Markup(script),
        policy=Markup(policy()),
        links=links,
    )


def _read(name: str) -> str:
    return (_TEMPLATES / name).read_text("utf-8")


def _style_and_script() -> tuple[str, str]:
    return base_style() + _read("page.css"), _read("page.js")


def _cell(number: int, row: Row, report: Report) -> _Cell:
    build = row.build
    changes = [change for change in report.changes_of(row) if change.kind != "still-failing"]
    state = "good"
    built = build.status == "ok" and row.acceptable
    text = format_seconds(build.seconds_to_build) if built else wording.status(row)
    if not has_run(row):
        state = "absent"
    elif not row.acceptable:
        state = "bad"
    elif built and any(change.regression for change in changes):
        state = "worse"
    spills = any(kernel.spill_bytes for kernel in build.kernels)
    warned = any(diagnostic.severity == "warning" for diagnostic in build.diagnostics)
    tags = {"changed": changes, "spills": spills, "warned": warned}
    mark = changes[0].title if changes else "spills" if spills else "warnings" if warned else ""
    return _Cell(number, " ".join([state, *filter(tags.get, tags)]), text, mark)


def _urgency(cells: dict[str, _Cell]) -> int:
    """Trouble goes to the top of the matrix."""
    found = {name for cell in cells.values() for name in cell.classes.split()}
    order = ("bad", "worse", "changed", "absent")
    return next((rank for rank, name in enumerate(order) if name in found), len(order))


def _details(row: Row, report: Report) -> dict[str, Any]:
    entry, _, build = row
    times = [f"{phase} {format_seconds(timing.wall)}" for phase, timing in build.timings.items()]
    times += [
        f"kernel {result.trial.kernel} {format_seconds(result.seconds)}"
        for result in row.trials()
        if result.seconds is not None
    ]
    changes = [change.sentence for change in report.changes_of(row)]
    notes = [*changes, *filter(None, [build.message]), *row.problems(), *row.warnings()]
    kernels = [
        [
            *(one_line(k.name), k.registers),
            *(
                None if size is None else format_bytes(size)
                for size in (k.spill_bytes, k.local_bytes, k.private_bytes)
            ),
            k.max_local_size,
        ]
        for k in build.kernels
    ]
    optional = {
        "notes": list(map(one_line, notes)),
        "kernels": kernels,
        "messages": [printable(wording.diagnostic(message)) for message in row.messages()],
        "log": printable(report.logs.get(build.id, "")),
    }
    return {
        "program": one_line(entry.name),
        "device": list(report.titles).index(entry.fingerprint),
        "summary": one_line(" · ".join([build.status, *times, build.id])),
    } | {name: value for name, value in optional.items() if value}


def _policy_hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
