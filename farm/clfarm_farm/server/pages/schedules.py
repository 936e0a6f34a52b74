"""The pages of the schedules, of one schedule's nights, and of a night's report."""

from itertools import islice

from fastapi import Response

from clfarm.errors import DamagedError, InputError, NewerFormatError
from clfarm.text import without_secrets
from clfarm_farm.backend.schedules import Schedules
from clfarm_farm.backend.store import in_parallel
from clfarm_farm.nightly import reporting, webhook
from clfarm_farm.nightly.runs import Run, Runs
from clfarm_farm.nightly.schedule import Schedule
from clfarm_farm.server.pages.submissions import show_report
from clfarm_farm.server.pages.visit import Visit

_MOST_NIGHTS = 400


def schedules_page(visit: Visit) -> Response:
    def read(name: str) -> tuple[str, Schedule | None, Run | None]:
        try:
            return name, Schedules(visit.farm).find(Schedule, name), Runs(visit.farm, name).latest()
        except (DamagedError, InputError, NewerFormatError):
            return name, None, None

    return visit.show("schedules.html", schedules=in_parallel(read, Schedules(visit.farm).names()))


def schedule_page(visit: Visit) -> Response:
    """A schedule that was removed may still have nights."""
    name, schedules = visit.parameter("name"), Schedules(visit.farm)
    runs = list(islice(Runs(visit.farm, name).newest_first(), _MOST_NIGHTS + 1))
    schedule = schedules.find(Schedule, name) if name in schedules.names() or not runs else None
    hook = schedule.webhook if schedule else None
    return visit.show(
        "schedule.html",
        name=name,
        schedule=schedule,
        webhook=hook and webhook.shown(hook),
        runs=runs[:_MOST_NIGHTS],
        more=len(runs) > _MOST_NIGHTS,
        without_secrets=without_secrets,
    )


def night_report(visit: Visit) -> Response:
    farm, name, run_id = visit.farm, visit.parameter("name"), visit.parameter("run")
    run = next((one for one in Runs(farm, name).newest_first() if one.id <= run_id), None)
    if run is None or run.id != run_id:
        raise InputError(f"{name} has no night {run_id}", "the schedule may no longer keep it")
    if run.submissions:
        report = reporting.find_report(farm, run.submissions[0])
    else:
        report = reporting.of_run(farm, run, None, None)
    return show_report(report, [("schedules", "/schedules"), (name, f"/schedules/{name}")])
