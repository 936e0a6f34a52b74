"""The pages of the list of submissions, of one submission, and of its report."""

from fastapi import Response

from clfarm_farm.backend import results
from clfarm_farm.builds.ids import is_id
from clfarm_farm.builds.result import Row
from clfarm_farm.nightly.reporting import find_report
from clfarm_farm.reports import page as report_page
from clfarm_farm.reports.report import Report
from clfarm_farm.server.pages.page_request import PageRequest
from clfarm_farm.server.pages.rendering import redirect, respond
from clfarm_farm.server.pages.submission_search import SubmissionSearch

_BUILDS_PER_PAGE = 200


def submissions_page(search: SubmissionSearch, page_request: PageRequest) -> Response:
    text, before = page_request.parameter("q"), page_request.parameter("before")
    if is_id(text):
        return redirect(f"/builds/{text}" if text.startswith("b") else f"/submissions/{text}")
    matches = search.find(text, before and results.check_id(before, "s"))
    return page_request.show("submissions.html", text=text, before=before, matches=matches)


def submission_page(page_request: PageRequest) -> Response:
    """Only the builds on this page are read."""
    submission = results.find_submission(page_request.farm, page_request.parameter("id"))
    devices, text = submission.devices, page_request.parameter("q")
    words = text.casefold().split()
    named = [(entry.name, devices[entry.fingerprint].title, entry) for entry in submission.entries]
    matching = [
        entry
        for program, device, entry in sorted(named, key=lambda one: one[:2])
        if all(word in f"{program} {device}".casefold() for word in words)
    ]
    paging = page_request.paging(len(matching), _BUILDS_PER_PAGE)
    entries = matching[paging.part]
    builds = results.current_builds(page_request.farm, entries)
    rows = [Row.of(submission, *pair) for pair in zip(entries, builds, strict=True)]
    rows.sort(key=lambda row: not row.failed)
    return page_request.show(
        "submission.html",
        submission=submission,
        rows=rows,
        pending=sum(row.build.pending for row in rows),
        failed=sum(row.failed for row in rows),
        text=text,
        paging=paging,
    )


def submission_report(page_request: PageRequest) -> Response:
    identifier = results.check_id(page_request.parameter("id"), "s")
    links = [("submissions", "/submissions"), (identifier, f"/submissions/{identifier}")]
    return show_report(find_report(page_request.farm, identifier), links)


def show_report(report: Report, links: list[tuple[str, str]]) -> Response:
    """It is rendered afresh. A stored page could hold any script that was put in the bucket."""
    text = report_page.render(report, [("clfarm", "/"), *links])
    return respond(text, "text/html", policy=report_page.policy())
