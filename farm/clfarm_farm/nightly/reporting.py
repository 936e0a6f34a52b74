"""Gathering from the farm what a report needs."""

import contextlib
import dataclasses

from clfarm.errors import DamagedError, InputError
from clfarm_farm.backend import results
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.builds.ids import is_id
from clfarm_farm.builds.result import Result, Row
from clfarm_farm.builds.wording import log_text
from clfarm_farm.nightly.runs import Run, Runs
from clfarm_farm.reports.history import History
from clfarm_farm.reports.readings import read_result
from clfarm_farm.reports.report import Report

_MOST_LOGS = 200
_LONGEST_LOG = 16_000


def of_result(farm: Farm, result: Result) -> Report:
    def log(row: Row) -> tuple[str, str]:
        data = b""
        with contextlib.suppress(DamagedError):
            data = farm.store.blob(row.build.log) if row.build.log else b""
        more = f"\n[see clfarm logs {row.build.id} for the rest]" * (len(data) > _LONGEST_LOG)
        return row.build.id, log_text(data[:_LONGEST_LOG], row.entry.paths) + more

    disagreements = []
    with contextlib.suppress(DamagedError):
        disagreements = list(result.disagreements(farm.store.blob))
    failed = [row for row in result.rows if row.build.log and not row.acceptable]
    logs = dict(in_parallel(log, failed[:_MOST_LOGS]))
    submission = result.submission
    return Report(
        submission.project, submission.created, result, logs=logs, disagreements=disagreements
    )


def of_run(farm: Farm, run: Run, result: Result | None, history: History | None) -> Report:
    facts = {"repository": run.repository, "ref": run.ref}
    if run.commit:
        facts |= {"commit": run.commit.id, "subject": run.commit.subject}
    if run.release:
        facts["release"] = run.release
    unpublished = [f"it was not published: {run.unpublished}"] if run.unpublished else []
    return dataclasses.replace(
        of_result(farm, result) if result else Report(run.schedule, run.started, None),
        comparison=run.comparison,
        history=history,
        facts=facts,
        obstacles=run.obstacles,
        notes=[*run.notes, *unpublished],
    )


def find_report(farm: Farm, identifier: str) -> Report:
    """Of a submission, with its night if it had one; or of a schedule's latest run."""
    if is_id(identifier):
        result = results.find_result(farm, identifier)
        run = _night_of(farm, result)
        return _stored(farm, run, result) if run else of_result(farm, result)
    if (run := Runs(farm, identifier).latest()) is None:
        raise InputError(
            f"{identifier} is neither a submission's id nor a schedule that has run",
            "see clfarm nightly list",
        )
    night = results.find_result(farm, run.submissions[0]) if run.submissions else None
    return _stored(farm, run, night)


def _night_of(farm: Farm, result: Result) -> Run | None:
    submission = result.submission
    runs = Runs(farm, submission.project).newest_first() if submission.terms.nightly else ()
    return next((run for run in runs if submission.id in run.submissions[:1]), None)


def _stored(farm: Farm, run: Run, result: Result | None) -> Report:
    earlier = Runs(farm, run.schedule).readings_before(run)
    return of_run(farm, run, result, History(earlier, read_result(result)) if result else None)
