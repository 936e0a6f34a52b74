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
        str, typer.Option(metavar="URL", envvar="CLFARM_GIT", help="The repository to fetch.")
    ],
    at: Annotated[str, typer.Option(metavar="HH:MM", help="The time of day.")],
    zone: Annotated[
        str | None,
        typer.Option("--zone", metavar="ZONE", help="Such as Europe/Berlin. By default, yours."),
    ] = None,
    ref: Annotated[
        str, typer.Option("--ref", metavar="REF", help="A branch, a tag or a commit.")
    ] = "HEAD",
    file: Annotated[
        str, typer.Option(metavar="PATH", help="The project file, within the repository.")
    ] = FILE_NAME,
    keep: Annotated[
        int, typer.Option(metavar="RUNS", min=1, max=10_000, help="How much history to keep.")
    ] = DEFAULT_KEEP,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL", envvar="CLFARM_WEBHOOK", help="Post here when something changes."
        ),
    ] = None,
    sign_for: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help="Let the scheduler sign binaries for this kind of device (nvidia, pocl, all), and"
            " extend kept releases when one gets a new driver. Repeatable.",
        ),
    ] = None,
    publish_to: Annotated[
        str | None, typer.Option(metavar="DIR_OR_S3_URL", help="Publish each green run here.")
    ] = None,
    publish_url: Annotated[
        str | None, typer.Option(metavar="PUBLIC_URL", help="Where users will read that.")
    ] = None,
    project: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Whose releases these are. By default the schedule's name."
        ),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace a schedule of this name; its history stays.")
    ] = False,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Schedule a repository."""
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
        str | None, typer.Argument(metavar="[NAME]", help="List this schedule's runs instead.")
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
    """Run a schedule now, from this machine. Exits 1 unless the night is green."""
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
        bool, typer.Option("--history", help="Delete its runs and their reports too.")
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
    """Fire the nightly schedules, in the foreground. The local farm runs one by itself."""
    if not sys.platform.startswith("linux"):
        raise InputError("the scheduler runs only on Linux", "start it on a Linux machine")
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
