"""The pages, for people with a `read` or `submit` token."""

from collections.abc import Callable
from functools import partial

from fastapi import FastAPI, Request, Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from clfarm.binaries.server import protocol
from clfarm.errors import AbsentError
from clfarm_farm.server.pages import builds, schedules, sign_in, submissions
from clfarm_farm.server.pages.farm_now import farm_page
from clfarm_farm.server.pages.page_request import PageRequest, error_page, page
from clfarm_farm.server.pages.rendering import StaticFile, respond, static_files
from clfarm_farm.server.pages.submission_search import SubmissionSearch
from clfarm_farm.server.pages.wanted_devices import wanted_page
from clfarm_farm.server.refusals import RefusedError


def add_pages(app: FastAPI) -> None:
    search = SubmissionSearch(app.state.server.farm)
    pages: dict[str, Callable[[PageRequest], Response]] = {
        "/": farm_page,
        "/submissions": partial(submissions.submissions_page, search),
        "/submissions/{id}": submissions.submission_page,
        "/submissions/{id}/report": submissions.submission_report,
        "/builds/{id}": builds.build_page,
        "/builds/{id}/log": builds.build_log,
        "/builds/{id}/sources/{number}": builds.build_source,
        "/schedules": schedules.schedules_page,
        "/schedules/{name}": schedules.schedule_page,
        "/schedules/{name}/{run}": schedules.night_report,
        "/wanted": wanted_page,
    }
    for path, handler in pages.items():
        app.add_route(path, page(handler), ["GET"])
    app.add_route("/sign-in", sign_in.form, ["GET"])
    app.add_route("/sign-in", sign_in.sign_in, ["POST"])
    app.add_route("/sign-out", sign_in.sign_out, ["POST"])
    for name, file in static_files().items():
        app.add_route(f"/static/{name}", partial(_static, file), ["GET"])
    app.router.default = partial(_no_page, app.router.default)


async def _static(file: StaticFile, request: Request) -> Response:
    response = respond(file.text, file.media_type)
    # During an upgrade, a page from one server may ask another for its files.
    if request.query_params.get("v") == file.version:
        response.headers["Cache-Control"] = "max-age=31536000, immutable"
    return response


async def _no_page(otherwise: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """A browser gets a page for an unknown path, and any other client the API's refusal."""
    accepted = Headers(scope=scope).get("accept", "")
    if "text/html" in accepted and not scope["path"].startswith(protocol.PREFIX):
        absent = AbsentError("the server has no such page", "check the URL")
        otherwise = error_page(RefusedError(404, absent))
    await otherwise(scope, receive, send)
