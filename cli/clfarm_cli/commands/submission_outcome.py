"""Waiting for a submission, printing it, and exiting as it deserves."""

import typer

from clfarm.errors import FarmError
from clfarm.text import one_line
from clfarm_cli.views.build_tables import print_rows
from clfarm_cli.views.output import note, print_json, say
from clfarm_cli.views.progress import following
from clfarm_farm.backend import waiting
from clfarm_farm.backend.submitting import Submitted
from clfarm_farm.builds import build_json
from clfarm_farm.builds.result import Result
from clfarm_farm.client_protocol import FarmClient

INTERRUPTED = 130


def await_result(client: FarmClient, submitted: Submitted, patience: float) -> Result:
    result = submitted.result
    if not result.pending:
        return result
    submission = result.submission.id
    try:
        note(f"Submission {submission}: {len(result.pending)} of {len(result.rows)} to build.")
        with following(result) as show:
            return client.wait(submitted, patience, show)
    except KeyboardInterrupt:
        note(
            f"\nThe builds continue. Wait for them with: clfarm show {submission} --wait\n"
            f"Or stop them with: clfarm cancel {submission}"
        )
        raise typer.Exit(INTERRUPTED) from None


def conclude(
    client: FarmClient, result: Result, *, as_json: bool, waited: bool, detail: bool = False
) -> None:
    disagreements = client.disagreements(result)
    for text in result.submission.notes:
        note(f"warning: {one_line(text)}")
    if as_json:
        print_json(build_json.of_result(result, disagreements))
    else:
        print_rows(result.rows, disagreements, detail=detail)
        say(f"\nsubmission {result.submission.id}")
    absent = client.away(result)
    if waited and absent:
        raise FarmError(
            f"no worker serves {', '.join(absent.values())}",
            f"start a worker, then run clfarm show {result.submission.id} --wait",
        )
    for fingerprint_id, title in absent.items():
        note(waiting.away_note(fingerprint_id, title))
    if result.failed:
        raise typer.Exit(1)
