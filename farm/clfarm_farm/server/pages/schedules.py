"""The pages of the schedules, of one schedule's nights, and of a night's report."""

from itertools import islice

from fastapi import Response

from clfarm.errors import DamagedError, InputError, NewerFormatError
from clfarm.text import without_secrets
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.schedules import Schedules
from clfarm_farm.nightly import reporting, webhook
from clfarm_farm.nightly.runs import Run, Runs
from clfarm_farm.nightly.schedule import Schedule
from clfarm_farm.server.pages.page_request import PageRequest
from clfarm_farm.server.pages.submissions import show_report

_MOST_NIGHTS = 400


def schedules_page(page_request: PageRequest) -> Response:
    def read(name: str) -> tuple[str, Schedule | None, Run | None]:
        try:
            return (
                name,
                Schedules(page_request.farm).find(Schedule, name),
                Runs(page_request.farm, name).latest(),
            )
        except (DamagedError, InputError, NewerFormatError):
            return name, None, None

    return page_request.show(
        "schedules.html", schedules=in_parallel(read, Schedules(page_request.farm).names())
    )


def schedule_page(page_request: PageRequest) -> Response:
    """A schedule that was removed may still have nights."""
    name, schedules = page_request.parameter("name"), Schedules(page_request.farm)
    runs = list(islice(Runs(page_request.farm, name).newest_first(), _MOST_NIGHTS + 1))
    schedule = schedules.find(Schedule, name) if name in schedules.names() or not runs else None
    hook = schedule.webhook if schedule else None
    return page_request.show(
        "schedule.html",
        name=name,
        schedule=schedule,
        webhook=hook and webhook.shown(hook),
        runs=runs[:_MOST_NIGHTS],
        more=len(runs) > _MOST_NIGHTS,
        without_secrets=without_secrets,
    )


def night_report(page_request: PageRequest) -> Response:
    farm, name, run_id = (
        page_request.farm,
        page_request.parameter("name"),
        page_request.parameter("run"),
    )
    run = next((one for one in Runs(farm, name).newest_first() if one.id <= run_id), None)
    if run is None or run.id != run_id:
        raise InputError(f"{name} has no night {run_id}", "the schedule may no longer keep it")
    if run.submissions:
        report = reporting.find_report(farm, run.submissions[0])
    else:
        report = reporting.of_run(farm, run, None, None)
    return show_report(report, [("schedules", "/schedules"), (name, f"/schedules/{name}")])
