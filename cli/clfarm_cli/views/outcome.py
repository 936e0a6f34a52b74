"""Waiting for a submission, printing it, and exiting as it deserves."""

from __future__ import annotations

from collections.abc import Mapping

import typer

from clfarm.errors import DamagedError, FarmError
from clfarm.text import one_line
from clfarm_cli.views.build_tables import print_rows
from clfarm_cli.views.output import note, print_json, say
from clfarm_cli.views.progress import following
from clfarm_farm.backend import waiting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds import build_json
from clfarm_farm.builds.result import Result

INTERRUPTED = 130


def await_result(
    farm: Farm, result: Result, jobs: Mapping[str, Job] | None, patience: float
) -> Result:
    if not result.pending:
        return result
    submission = result.submission.id
    try:
        note(f"Submission {submission}: {len(result.pending)} of {len(result.rows)} to build.")
        with following(result) as show:
            return waiting.wait(farm, result, jobs, patience=patience, on_change=show, on_note=note)
    except KeyboardInterrupt:
        note(
            f"\nThe builds go on. Pick them up with: clfarm show {submission} --wait\n"
            f"Or stop them with: clfarm cancel {submission}"
        )
        raise typer.Exit(INTERRUPTED) from None


def conclude(
    farm: Farm, result: Result, *, as_json: bool, waited: bool, detail: bool = False
) -> None:
    try:
        disagreements = list(result.disagreements(lambda blob: farm.store.blob(blob)))
    except DamagedError as error:
        disagreements = []
        note(f"The trials' outputs cannot be compared: {error.cause}; use --rebuild.")
    for text in result.submission.notes:
        note(f"warning: {one_line(text)}")
    if as_json:
        print_json(build_json.of_result(result, disagreements))
    else:
        print_rows(result.rows, disagreements, detail=detail)
        say(f"\nsubmission {result.submission.id}")
    absent = waiting.away(farm, result) if result.pending else {}
    if waited and absent:
        raise FarmError(
            f"no worker serves {', '.join(absent.values())}",
            f"start one, then run clfarm show {result.submission.id} --wait",
        )
    for fingerprint_id, title in absent.items():
        note(waiting.away_note(fingerprint_id, title))
    if result.failed:
        raise typer.Exit(1)
