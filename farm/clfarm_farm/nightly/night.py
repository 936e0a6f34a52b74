"""One run of a schedule: fetch, rebuild everywhere, compare, record, tell."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clfarm.errors import ClfarmError, FarmError, InputError
from clfarm.text import one_line, without_secrets
from clfarm_farm.backend import submitting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.device_selection import NO_DEVICES, family_devices, offline_device
from clfarm_farm.builds.request import Terms
from clfarm_farm.builds.result import Result
from clfarm_farm.builds.targets import real_devices
from clfarm_farm.nightly import reporting, webhook
from clfarm_farm.nightly.checkout import checked_out
from clfarm_farm.nightly.confirmation import Wait, compare_and_confirm
from clfarm_farm.nightly.device_kinds import is_of_kind
from clfarm_farm.nightly.runs import Run, Runs
from clfarm_farm.nightly.schedule import Schedule
from clfarm_farm.projects.nightly_rules import NightlyRules
from clfarm_farm.reports import report_json
from clfarm_farm.reports.formats import RENDERERS
from clfarm_farm.reports.history import History
from clfarm_farm.reports.readings import has_run, read_result
from clfarm_farm.reports.report import Report

_MOST_NOTIFIED = 20


class NightResult(NamedTuple):
    run: Run
    report: Report


class Night:
    """Whoever makes one must hold the schedule's lock."""

    def __init__(self, farm: Farm, schedule: Schedule, *, scheduled: bool) -> None:
        self._farm, self._schedule = farm, schedule
        self._runs = Runs(farm, schedule.name)
        repository = schedule.repository
        self._run = Run(schedule.name, farm.now(), scheduled, repository.shown, repository.ref)

    def run(self, wait: Wait) -> NightResult:
        """A fault of the project is a result. One of the farm is raised, and leaves no record."""
        try:
            submitted, rules = self._submit()
        except FarmError:
            raise
        except ClfarmError as error:
            return self.fail(str(error))
        result = wait(submitted)
        self._add_obstacles(*_missing_kinds(result, rules.require))
        readings, earlier = read_result(result), self._runs.readings_before(self._run)
        history = History(earlier, readings)
        comparison, repeats = None, tuple[str, ...]()
        if earlier:
            comparison, readings, repeats = compare_and_confirm(
                self._farm, result, history, rules.threshold, wait
            )
        submissions = (result.submission.id, *repeats)
        self._run = replace(self._run, submissions=submissions, comparison=comparison)
        if readings.readings:
            self._runs.put_readings(self._run, readings)
        return self._conclude(result, history)

    def fail(self, reason: str) -> NightResult:
        self._run = replace(self._run, comparison=None)
        self._add_obstacles(reason)
        return self._conclude(None, None)

    def _submit(self) -> tuple[submitting.Submitted, NightlyRules]:
        schedule = self._schedule
        with checked_out(schedule.repository) as checkout:
            self._run = replace(self._run, commit=checkout.commit, notes=checkout.notes)
            project = checkout.project(schedule.file, schedule.name)
            project.check()
            devices = self._devices(project.offline, project.families)
            terms = Terms(rebuild=True, nightly=True)
            submitted = submitting.submit(
                self._farm, project.name, project.requests, devices, terms
            )
        return submitted, project.nightly

    def _devices(self, offline: Sequence[str], families: Sequence[str]) -> list[Device]:
        """A target that no worker offers does not hold back the rest."""
        targets = self._farm.fleet.targets()
        devices = {t.device.fingerprint.id: t.device for t in real_devices(targets) if t.expected}
        for text in (*offline, *families):
            try:
                if text in families:
                    found = family_devices(targets, [text])
                else:
                    found = [offline_device(targets, text)]
                devices |= {one.fingerprint.id: one for one in found}
            except (FarmError, InputError) as error:
                self._add_obstacles(str(error))
        if not devices:
            raise ClfarmError(*NO_DEVICES)
        return list(devices.values())

    def _add_obstacles(self, *reasons: str) -> None:
        obstacles = (*self._run.obstacles, *(one_line(without_secrets(text)) for text in reasons))
        self._run = replace(self._run, obstacles=obstacles)

    def _conclude(self, result: Result | None, history: History | None) -> NightResult:
        runs, previous = self._runs, self._runs.latest()
        report = reporting.of_run(self._farm, self._run, result, history)
        run = replace(self._run, verdict=report.verdict, headline=report.headline)
        for ending, render in RENDERERS.items():
            runs.put_beside(run, ending, render(report).encode())
        runs.put(run)
        if self._schedule.webhook and _is_news(run, previous):
            try:
                self._notify(self._schedule.webhook, run, report)
            except webhook.WebhookError as error:
                runs.put(run := replace(run, notes=(*run.notes, str(error))))
                report = reporting.of_run(self._farm, run, result, history)
        runs.prune(self._schedule.keep)
        return NightResult(run, report)

    def _notify(self, url: str, run: Run, report: Report) -> None:
        lines = [f"{run.schedule}: {report.headline}", *report.problems]
        lines += [
            f"{c.device}: {c.detail}" for c in (run.comparison.devices if run.comparison else ())
        ]
        lines += [
            f"{change.title}: {change.program} on {', '.join(devices)} (cause: {change.cause})"
            for change, devices in report.findings
        ]
        summary = report_json.summary(report)
        summary |= {name: summary[name][:_MOST_NOTIFIED] for name in ("changes", "notes")}
        webhook.post(
            url, lines[:_MOST_NOTIFIED], summary | {"event": "run"} | describe(self._farm, run)
        )


def describe(farm: Farm, run: Run) -> dict[str, str]:
    """A run's own keys in JSON, with where its page is."""
    return {"schedule": run.schedule, "run": run.id, "report": Runs(farm, run.schedule).page(run)}


def _missing_kinds(result: Result, required: Sequence[str]) -> Iterator[str]:
    built = {row.entry.fingerprint: row.device.fingerprint for row in result.rows if has_run(row)}
    for kind in required:
        if not any(is_of_kind(fingerprint, kind) for fingerprint in built.values()):
            yield f"{kind} is required, and nothing was built on it; start its worker"


def _is_news(run: Run, previous: Run | None) -> bool:
    if run.comparison and run.comparison.news:
        return True
    if previous is None:
        return run.verdict != "green"
    incomplete = [one.verdict == "incomplete" for one in (run, previous)]
    return incomplete[0] != incomplete[1] or run.obstacles != previous.obstacles
