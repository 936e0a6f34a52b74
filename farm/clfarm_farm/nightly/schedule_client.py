"""The client's part for schedules and their runs. It lists them as the JSON that scripts read."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from clfarm.errors import ClfarmError, InputError
from clfarm.text import one_line
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.schedules import Schedules
from clfarm_farm.nightly import webhook as webhooks
from clfarm_farm.nightly.confirmation import wait_or_cancel
from clfarm_farm.nightly.night import Night, describe
from clfarm_farm.nightly.runs import Run, Runs
from clfarm_farm.nightly.schedule import Schedule, check_name
from clfarm_farm.reports.report import Report


class ScheduleClient:
    def __init__(self, farm: Farm, on_note: Callable[[str], None]) -> None:
        self._farm, self._schedules, self._note = farm, Schedules(farm), on_note

    def add(self, schedule: Schedule, *, replacing: bool) -> dict[str, Any]:
        if schedule.name in self._schedules.names() and not replacing:
            raise InputError(
                f"schedule {schedule.name} exists", "give --replace, or choose another name"
            )
        self._schedules.put(schedule.name, schedule := replace(schedule, created=self._farm.now()))
        return _of_schedule(self._farm, schedule)

    def all(self) -> list[dict[str, Any]]:
        found = []
        for name in self._schedules.names():
            try:
                found.append(_of_schedule(self._farm, self._schedules.find(Schedule, name)))
            except ClfarmError as error:
                self._note(f"warning: {one_line(str(error))}")
        return found

    def runs(self, name: str) -> list[dict[str, Any]]:
        """A schedule that was removed may still have some."""
        runs = [_of_run(self._farm, run) for run in Runs(self._farm, name).newest_first()]
        if not runs:
            self._schedules.find(Schedule, name)
        return runs

    def run(self, name: str, patience: float) -> tuple[Report, dict[str, str]]:
        """Run it now, from this machine. Gives the report, and the run's own keys."""
        schedule = self._schedules.find(Schedule, check_name(name))
        lock = self._schedules.lock(name)
        if not lock.acquire(wait=False):
            self._note(f"Waiting for the run of {name} that is under way.")
            lock.acquire(wait=True)
        try:
            wait = wait_or_cancel(self._farm, patience, self._note)
            run, report = Night(self._farm, schedule, scheduled=False).run(wait)
            self._schedules.request_check(name)
        finally:
            lock.release()
        if run.verdict == "green" and schedule.publishing and schedule.publishing.to:
            self._note(f"The scheduler will publish it; see clfarm nightly list {name}")
        return report, describe(self._farm, run)

    def remove(self, name: str, *, history: bool) -> int:
        """How many runs were deleted."""
        existed = self._schedules.remove(check_name(name))
        deleted = Runs(self._farm, name).clear() if history else 0
        if not existed and not deleted:
            raise InputError(f"there is no schedule {name}", "see clfarm nightly list")
        return deleted


def _of_schedule(farm: Farm, schedule: Schedule) -> dict[str, Any]:
    last, publishing = Runs(farm, schedule.name).latest(), schedule.publishing
    return {
        "name": schedule.name,
        "git": schedule.repository.shown,
        "ref": schedule.repository.ref,
        "file": schedule.file,
        "at": schedule.at.isoformat("seconds" if schedule.at.second else "minutes"),
        "zone": schedule.zone,
        "next": schedule.local(schedule.next_due(farm.now())),
        "keep": schedule.keep,
        "webhook": schedule.webhook and webhooks.shown(schedule.webhook),
        "sign_for": publishing.kinds if publishing else [],
        "publish_to": publishing and publishing.to,
        "last": last and _of_run(farm, last),
    }


def _of_run(farm: Farm, ran: Run) -> dict[str, Any]:
    return describe(farm, ran) | {
        "started": ran.started,
        "scheduled": ran.scheduled,
        "commit": ran.commit and ran.commit.id,
        "submission": next(iter(ran.submissions), None),
        "verdict": ran.verdict,
        "headline": ran.headline,
        "release": ran.release,
        "unpublished": ran.unpublished,
    }
