"""`clfarm compare` and `clfarm report`."""

from typing import Annotated

import typer

from clfarm_cli.commands import arguments
from clfarm_cli.commands.farm_client import new_client
from clfarm_cli.views import reports
from clfarm_cli.views.output import print_json
from clfarm_farm.projects.nightly_rules import DEFAULT_THRESHOLD
from clfarm_farm.reports import report_json
from clfarm_farm.reports.report import Report

app = typer.Typer()


@app.command()
def compare(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The earlier submission's id (s-...).")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The later submission's id.")],
    threshold: Annotated[
        float,
        typer.Option(
            metavar="PERCENT",
            help="Report a timing as slower only if it grew by this many percent.",
        ),
    ] = DEFAULT_THRESHOLD,
    no_repeat: Annotated[
        bool,
        typer.Option(
            "--no-repeat",
            help="Do not rebuild to confirm slower timings; report them as unconfirmed.",
        ),
    ] = False,
    html: arguments.Html = None,
    junit: arguments.Junit = None,
    markdown: arguments.Markdown = None,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Show what changed between two submissions, and why.

    Exits with status 1 if there is a regression.
    """
    made = new_client().compare(old, new, threshold, repeat=not no_repeat)
    reports.write_files(made, html, junit, markdown)
    _print(made, as_json)
    if made.verdict == "regressed":
        raise typer.Exit(1)


@app.command()
def report(
    identifier: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="A submission's id (s-...), or a schedule's name for its latest run."
        ),
    ],
    html: arguments.Html = None,
    junit: arguments.Junit = None,
    markdown: arguments.Markdown = None,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Print or write the report of a submission or a nightly run.

    Exits with status 0 even if builds failed.
    """
    made = new_client().report(identifier)
    reports.write_files(made, html, junit, markdown)
    if as_json or not (html or junit or markdown):
        _print(made, as_json)


def _print(made: Report, as_json: bool) -> None:
    if as_json:
        print_json(report_json.of_report(made))
    else:
        reports.print_report(made)
