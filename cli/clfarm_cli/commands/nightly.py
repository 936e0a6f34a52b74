"""`clfarm nightly` and `clfarm scheduler`."""

import os
import sys
from typing import Annotated, Any

import typer

from clfarm.errors import InputError
from clfarm.text import count
from clfarm_cli.commands import arguments
from clfarm_cli.commands.farm_client import new_client
from clfarm_cli.views import reports
from clfarm_cli.views.output import note, print_json, print_result, print_table, say
from clfarm_farm.backend.waiting import PATIENCE_SECONDS
from clfarm_farm.nightly.repository import Repository
from clfarm_farm.nightly.schedule import DEFAULT_KEEP, Publishing, Schedule, check_name, parse_time
from clfarm_farm.projects.project_file import FILE_NAME
from clfarm_farm.reports import report_json
from clfarm_workers.local.connect import connect

app = typer.Typer()
nightly = typer.Typer(no_args_is_help=True, help="Build a repository on every device each night.")
app.add_typer(nightly, name="nightly")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]


@nightly.command()
def add(
    name: Name,
    git: Annotated[
        str, typer.Option(metavar="URL", envvar="CLFARM_GIT", help="The Git repository to build.")
    ],
    at: Annotated[str, typer.Option(metavar="HH:MM", help="The time of day to start each run.")],
    zone: Annotated[
        str | None,
        typer.Option(
            "--zone",
            metavar="ZONE",
            help="The time zone of --at, such as Europe/Berlin. Default: this machine's.",
        ),
    ] = None,
    ref: Annotated[
        str, typer.Option("--ref", metavar="REF", help="The branch, tag or commit to build.")
    ] = "HEAD",
    file: Annotated[
        str, typer.Option(metavar="PATH", help="The project file's path in the repository.")
    ] = FILE_NAME,
    keep: Annotated[
        int,
        typer.Option(
            metavar="RUNS", min=1, max=10_000, help="How many runs to keep, with their reports."
        ),
    ] = DEFAULT_KEEP,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="CLFARM_WEBHOOK",
            help="Post a message to this URL when a run differs from the run before, or when a"
            " release is published.",
        ),
    ] = None,
    sign_for: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help="Let the scheduler sign and publish binaries for this kind of device, such as"
            " nvidia, pocl or all. When such a device gets a new driver, the scheduler also"
            " adds binaries for that driver to the project's earlier releases. Repeatable.",
        ),
    ] = None,
    publish_to: Annotated[
        str | None,
        typer.Option(
            metavar="DIR_OR_S3_URL",
            help="Publish a release here after each green run. Needs --sign-for and --publish-url.",
        ),
    ] = None,
    publish_url: Annotated[
        str | None,
        typer.Option(
            metavar="PUBLIC_URL",
            help="The URL from which users download the files of --publish-to.",
        ),
    ] = None,
    project: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The project name of the releases. Default: the schedule's name."
        ),
    ] = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Replace the schedule with this name, and keep its runs."),
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Add a schedule that builds a Git repository every night."""
    import tzlocal

    schedule = Schedule(
        name,
        Repository(os.path.abspath(git) if os.path.exists(git) else git, ref),
        parse_time(at),
        zone or tzlocal.get_localzone_name() or "UTC",
        0.0,
        file.replace("\\", "/"),
        keep,
        webhook,
        Publishing.of(project or name, sign_for or (), publish_to, publish_url),
    )
    described = new_client().schedules.add(schedule, replacing=replace)
    if as_json:
        print_json(described)
    else:
        say(f"{name} first runs at {described['next']} {schedule.zone}.")
        note(f"Try it now with: clfarm nightly run {name}")


@nightly.command("list")
def list_(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="List this schedule's runs instead.")
    ] = None,
    as_json: arguments.JsonFlag = False,
) -> None:
    """List the schedules, or one schedule's runs."""
    if name is None:
        _print_schedules(new_client().schedules.all(), as_json)
        return
    runs = new_client().schedules.runs(name)
    if as_json:
        print_json({"runs": runs})
        return
    columns = ("run", "commit", "verdict", "submission", "release", "headline")
    widths = {"commit": 12, "release": 12}
    print_table(columns, ([(run[c] or "-")[: widths.get(c)] for c in columns] for run in runs))


@nightly.command()
def run(
    name: Name,
    patience: arguments.Patience = PATIENCE_SECONDS,
    html: arguments.Html = None,
    junit: arguments.Junit = None,
    markdown: arguments.Markdown = None,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Run a schedule now, from this machine.

    Exits with status 1 unless the run's verdict is green.
    """
    check_name(name)
    report, described = new_client().schedules.run(name, patience)
    reports.write_files(report, html, junit, markdown)
    if as_json:
        print_json(report_json.of_report(report) | described)
    else:
        reports.print_report(report)
        say(f"report {described['report']}")
    if report.verdict != "green":
        raise typer.Exit(1)


@nightly.command()
def remove(
    name: Name,
    history: Annotated[
        bool, typer.Option("--history", help="Also delete the schedule's runs and their reports.")
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Remove a schedule."""
    check_name(name)
    deleted = new_client().schedules.remove(name, history=history)
    said = f"Removed {name}" + (f" and {count(deleted, 'run')}." if history else "; its runs stay.")
    print_result(as_json, {"removed": name, "runs_deleted": deleted}, said)


@app.command()
def scheduler() -> None:
    """Start nightly runs at their times, in the foreground.

    The local farm starts a scheduler of its own.
    """
    if not sys.platform.startswith("linux"):
        raise InputError(
            "the scheduler runs only on Linux", "run clfarm scheduler on a Linux machine"
        )
    from clfarm_workers.worker.log_format import start_logging
    from clfarm_workers.worker.scheduler_process import run_scheduler

    start_logging()
    run_scheduler(connect())


def _print_schedules(found: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json({"schedules": found})
    elif not found:
        note("There are no schedules. Make one with clfarm nightly add.")
    else:
        print_table(("name", "repository", "ref", "next", "last"), map(_cells, found))


def _cells(one: dict[str, Any]) -> list[str]:
    last = one["last"]["headline"] if one["last"] else "-"
    return [one["name"], one["git"], one["ref"], f"{one['next']} {one['zone']}", last]
