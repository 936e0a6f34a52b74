"""`clfarm compare` and `clfarm report`."""

import dataclasses
from typing import Annotated

import typer

from clfarm.errors import InputError
from clfarm_cli.views import reports
from clfarm_cli.views.output import JsonFlag, note, print_json
from clfarm_farm.backend import results
from clfarm_farm.backend.waiting import PATIENCE_SECONDS
from clfarm_farm.nightly import reporting
from clfarm_farm.nightly.confirmation import build_what_can_be, compare_and_confirm
from clfarm_farm.projects.nightly_rules import DEFAULT_THRESHOLD, check_threshold
from clfarm_farm.reports import comparison, report_json
from clfarm_farm.reports.history import History
from clfarm_farm.reports.readings import read_result
from clfarm_farm.reports.report import Report
from clfarm_workers.local.connect import connect

app = typer.Typer()


@app.command()
def compare(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A submission (s-...).")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A later one.")],
    threshold: Annotated[
        float, typer.Option(metavar="PERCENT", help="How much a timing must grow to count.")
    ] = DEFAULT_THRESHOLD,
    no_repeat: Annotated[
        bool,
        typer.Option("--no-repeat", help="Build nothing; what seems slower stays unconfirmed."),
    ] = False,
    html: reports.Html = None,
    junit: reports.Junit = None,
    markdown: reports.Markdown = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what changed between two submissions, and why. Exits 1 on a regression."""
    check_threshold(threshold)
    ids = [results.check_id(text, "s") for text in (old, new)]
    farm = connect()
    before, after = (results.find_result(farm, identifier) for identifier in ids)
    if after.pending:
        raise InputError(f"{new} is still building", f"run clfarm show {new} --wait first")
    history = History([read_result(before)], read_result(after))
    if no_repeat:
        found = comparison.compare(history, threshold)
    else:
        wait = build_what_can_be(farm, PATIENCE_SECONDS, note)
        found = compare_and_confirm(farm, after, history, threshold, wait).comparison
    made = dataclasses.replace(reporting.of_result(farm, after), comparison=found, history=history)
    reports.write_files(made, html, junit, markdown)
    _print(made, as_json)
    if found.regressions:
        raise typer.Exit(1)


@app.command()
def report(
    identifier: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="A submission (s-...), or a schedule's name for its latest run."
        ),
    ],
    html: reports.Html = None,
    junit: reports.Junit = None,
    markdown: reports.Markdown = None,
    as_json: JsonFlag = False,
) -> None:
    """Report on a submission or a night: as a page, for CI, or here. Exits 0 whatever it says."""
    made = reporting.find_report(connect(), identifier)
    reports.write_files(made, html, junit, markdown)
    if as_json or not (html or junit or markdown):
        _print(made, as_json)


def _print(made: Report, as_json: bool) -> None:
    if as_json:
        print_json(report_json.of_report(made))
    else:
        reports.print_report(made)
