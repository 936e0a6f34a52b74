"""Comparing on a farm, which builds again whatever seems slower."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec.structs import replace

from clfarm.errors import DamagedError
from clfarm.text import count
from clfarm_farm.backend import submitting, waiting
from clfarm_farm.backend.connection import Farm
from clfarm_farm.builds.request import Request
from clfarm_farm.builds.result import Result
from clfarm_farm.builds.submission import Entry
from clfarm_farm.reports.changes import Comparison, cause_of
from clfarm_farm.reports.comparison import compare
from clfarm_farm.reports.history import History
from clfarm_farm.reports.readings import Readings, read_result
from clfarm_farm.reports.timings import Repeat

_REPEATS = 3
_CONTROL = " (before)"

Wait = Callable[[submitting.Submitted], Result]


class Confirmed(NamedTuple):
    comparison: Comparison
    readings: Readings
    """With the repeat's timings, which are the better baseline for later nights."""
    submissions: tuple[str, ...] = ()


def wait_or_cancel(farm: Farm, patience: float, on_note: Callable[[str], None]) -> Wait:
    """A way to wait that takes back the jobs of a device that stays away, lest they pile up."""

    def wait(submitted: submitting.Submitted) -> Result:
        submission = submitted.result.submission.id
        on_note(f"Submission {submission}: {count(len(submitted.result.pending), 'build')} to run.")
        try:
            result = waiting.wait(farm, *submitted, patience=patience, on_note=on_note)
        except KeyboardInterrupt:
            on_note(f"The builds go on. Stop them with: clfarm cancel {submission}")
            raise
        farm.jobs.cancel(submission, list({row.entry.build for row in result.pending}))
        return result

    return wait


def compare_and_confirm(
    farm: Farm, result: Result, history: History, threshold: float, wait: Wait
) -> Confirmed:
    comparison, now = compare(history, threshold), history.now
    suspects = {(c.program, c.fingerprint) for c in comparison.changes if c.kind == "unconfirmed"}
    if not (requests := _requests(farm, result, history, suspects)):
        return Confirmed(comparison, now)
    submission = result.submission
    devices = [submission.devices[key] for key in requests]
    terms = replace(submission.terms, repeat=_REPEATS)
    repeated = wait(
        submitting.submit(farm, submission.project, lambda on: requests[on.id], devices, terms)
    )
    again = {r.place: r for r in read_result(repeated).readings if r.status == "ok"}
    repeats = {
        (program, key): Repeat(again[program, key], again.get((program + _CONTROL, key)))
        for program, key in suspects & again.keys()
    }
    readings = tuple(
        replace(reading, timings=repeats[reading.place].new.timings)
        if reading.place in repeats
        else reading
        for reading in now.readings
    )
    return Confirmed(
        compare(history, threshold, repeats),
        replace(now, readings=readings),
        (repeated.submission.id,),
    )


def _requests(
    farm: Farm, result: Result, history: History, suspects: Collection[tuple[str, str]]
) -> dict[str, list[Request]]:
    """By fingerprint. Where only the source changed, the old source is built too."""
    served = {worker.queue for worker in farm.fleet.workers()}
    readings = {reading.place: reading for reading in history.now.readings}
    requests = defaultdict(list)
    for entry, device, _ in result.rows:
        place = (entry.name, entry.fingerprint)
        if place not in suspects or device.queue not in served:
            continue
        programs = {entry.name: entry.program_id}
        old = [r for r in history.series(*place) if r and r.status == "ok"][-1]
        if cause_of(old, readings[place]) == "source" and old.program_id != entry.program_id:
            programs[entry.name + _CONTROL] = old.program_id
        for name, program_id in programs.items():
            if request := _request(farm, entry, name, program_id):
                requests[entry.fingerprint].append(request)
    return requests


def _request(farm: Farm, entry: Entry, name: str, program_id: str) -> Request | None:
    try:
        snapshot = farm.store.snapshot(program_id)
    except DamagedError:
        return None
    paths = entry.paths if program_id == entry.program_id else ()
    return Request(name, snapshot._replace(paths=paths), entry.sizes, entry.trials)
