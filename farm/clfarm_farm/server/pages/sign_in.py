"""Signing in with a token, and signing out."""

from urllib.parse import parse_qsl

from fastapi import Request, Response

from clfarm.errors import ClfarmError
from clfarm.text import without_secrets
from clfarm_farm.server.access import admit, digest_of
from clfarm_farm.server.pages import session
from clfarm_farm.server.pages.page_request import error_page, sign_in_form
from clfarm_farm.server.pages.rendering import redirect
from clfarm_farm.server.refusals import RefusedError
from clfarm_farm.server.routes import read_body

_MOST_FORM_BYTES = 4096


async def form(request: Request) -> Response:
    return sign_in_form("/", 200)


async def sign_in(request: Request) -> Response:
    target = "/"
    try:
        session.check_same_site(request)
        fields = dict(parse_qsl((await read_body(request, _MOST_FORM_BYTES)).decode("latin-1")))
        target = session.local_target(without_secrets(fields.get("next", "/")))
        caller = await admit(request.app.state.server, digest_of(fields.get("token", "")), "read")
    except (ClfarmError, RefusedError) as error:
        refused = RefusedError.of(error)
        return sign_in_form(target, refused.status, refused)
    session.begin(request, response := redirect(target), caller)
    return response


async def sign_out(request: Request) -> Response:
    try:
        session.check_same_site(request)
    except ClfarmError as error:
        return error_page(RefusedError.of(error))
    session.end(request, response := redirect("/sign-in"))
    return response
