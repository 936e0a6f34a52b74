"""The page of one build, and its log and sources as plain text."""

import contextlib

from fastapi import Response

from clfarm.errors import DamagedError, InputError, NewerFormatError
from clfarm.text import exact_bytes
from clfarm_farm.backend import results
from clfarm_farm.builds.build import PHASES
from clfarm_farm.builds.result import Row
from clfarm_farm.builds.wording import log_text
from clfarm_farm.server.pages.page_request import PageRequest
from clfarm_farm.server.pages.rendering import respond
from clfarm_farm.server.pages.source_lines import excerpts

_MOST_DIAGNOSTICS = 50
_LONGEST_LOG = 64_000


def build_page(page_request: PageRequest) -> Response:
    row, submission = _row(page_request)
    build, store = row.build, page_request.farm.store
    options, log, unread = "", "", []
    texts: tuple[str, ...] = ()
    try:
        program = store.program(build.program_id)
        options = program.call.options if program.call else " ".join(program.options)
        if any(diagnostic.line for diagnostic in build.diagnostics):
            texts = store.snapshot(build.program_id).texts
    except (DamagedError, NewerFormatError) as error:
        unread.append(f"The source cannot be shown: {error}.")
    try:
        log = _log(page_request, row)
    except DamagedError as error:
        unread.append(f"The log cannot be shown: {error}.")
    running = page_request.farm.jobs.running() if build.status == "running" else []
    return page_request.show(
        "build.html",
        row=row,
        submission=submission,
        running=next((one for one in running if one.id == build.id), None),
        options=options,
        phases=[phase for phase in PHASES if phase in build.timings],
        excerpts=excerpts(row, texts, _MOST_DIAGNOSTICS),
        log=log[:_LONGEST_LOG],
        log_is_cut=len(log) > _LONGEST_LOG,
        unread=unread,
    )


def build_log(page_request: PageRequest) -> Response:
    return respond(_log(page_request, _row(page_request)[0]), "text/plain")


def build_source(page_request: PageRequest) -> Response:
    build = results.find_row(page_request.farm, page_request.parameter("id")).build
    texts = page_request.farm.store.snapshot(build.program_id).texts
    by_number = {str(number): text for number, text in enumerate(texts)}
    if (text := by_number.get(page_request.parameter("number"))) is None:
        raise InputError(f"{build.id} has no such file", "choose one on the build's page")
    return respond(exact_bytes(text).decode(errors="backslashreplace"), "text/plain")


def _row(page_request: PageRequest) -> tuple[Row, str]:
    """A submission has its own names for a build, and may expect it to fail."""
    row = results.find_row(page_request.farm, page_request.parameter("id"))
    # gc may have deleted the submission since the link was made.
    with contextlib.suppress(InputError):
        submission = results.find_submission(
            page_request.farm, page_request.parameter("submission")
        )
        for entry in submission.entries:
            if entry.build == row.build.id:
                return Row.of(submission, entry, row.build), submission.id
    return row, ""


def _log(page_request: PageRequest, row: Row) -> str:
    data = page_request.farm.store.blob(row.build.log) if row.build.log else b""
    return log_text(data, row.entry.paths)
