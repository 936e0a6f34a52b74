"""A report on the terminal and in files, as `nightly run`, `compare` and `report` give it."""

from pathlib import Path

from clfarm.files import write_atomically
from clfarm.text import one_line
from clfarm_cli.views.output import Cell, print_table, say
from clfarm_farm.reports.formats import RENDERERS
from clfarm_farm.reports.report import Report

_MOST_FAILURES = 20


def write_files(
    report: Report, html: Path | None, junit: Path | None, markdown: Path | None
) -> None:
    for ending, path in (("html", html), ("xml", junit), ("md", markdown)):
        if path is None:
            continue
        data = RENDERERS[ending](report).encode()
        if path.is_symlink() or (path.exists() and not path.is_file()):
            # Such as /dev/stdout, which must not be replaced.
            path.write_bytes(data)
        else:
            write_atomically(path, data)


def print_report(report: Report) -> None:
    say(one_line(f"{report.title}: {report.verdict}. {report.headline}."))
    for problem in report.problems:
        say(f"problem: {one_line(problem)}")
    for change in report.comparison.devices if report.comparison else ():
        say(one_line(f"{change.device}: {change.detail}"))
    if report.findings:
        say()
        rows: list[list[Cell]] = [
            [
                (change.title, "red" if change.regression else ""),
                *(change.program, ", ".join(devices), change.cause, change.detail),
            ]
            for change, devices in report.findings
        ]
        print_table(("change", "program", "device", "cause", "detail"), rows)
    for row in report.failing[:_MOST_FAILURES]:
        title = report.titles[row.entry.fingerprint]
        say(f"\n{one_line(f'{row.entry.name} on {title}')} ({row.build.id})\n{report.explain(row)}")
    if more := len(report.failing[_MOST_FAILURES:]):
        say(f"\nand {more:,} more failing builds")
    say()
    for text in report.remarks:
        say(f"note: {one_line(text)}")
    for name, text in report.facts.items():
        say(f"{name} {one_line(text)}")
    if report.result:
        say(f"submission {report.result.submission.id}")
