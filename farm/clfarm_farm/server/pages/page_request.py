"""How a function becomes a page: admitted, run in a thread, and with a page for each refusal."""

import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Request, Response

from clfarm.errors import ClfarmError, InputError
from clfarm.text import without_secrets
from clfarm_farm.backend.connection import Farm
from clfarm_farm.server.context import Caller
from clfarm_farm.server.pages import session
from clfarm_farm.server.pages.rendering import render
from clfarm_farm.server.refusals import LONGEST_TEXT, RefusedError
from clfarm_farm.server.routes import bearer

_LONGEST_PARAMETER = 200
_TITLES = {
    403: "Not allowed",
    404: "Not found",
    429: "Too many requests",
    503: "The farm is not answering",
}
_log = logging.getLogger("clfarm")


class Paging(NamedTuple):
    number: int
    """From 1."""
    size: int
    total: int

    @property
    def part(self) -> slice:
        return slice((self.number - 1) * self.size, min(self.number * self.size, self.total))


class PageRequest(NamedTuple):
    request: Request
    caller: Caller

    @property
    def farm(self) -> Farm:
        return self.caller.farm

    def parameter(self, name: str) -> str:
        """Of the path or the query. Pages repeat these, and someone may paste a token in one."""
        given = self.request.path_params.get(name) or self.request.query_params.get(name, "")
        return without_secrets(given[:_LONGEST_PARAMETER]).strip()

    def paging(self, total: int, size: int) -> Paging:
        asked = re.fullmatch("[0-9]+", self.parameter("page"))
        last = -(-total // size)
        return Paging(max(1, min(int(asked[0]) if asked else 1, last)), size, total)

    def show(self, template: str, **values: Any) -> Response:
        around = {"token": self.caller.token.name, "now": self.caller.now}
        return render(template, values | around | {"signed_in": not bearer(self.request)})


def page(handler: Callable[[PageRequest], Response]) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        caller = None
        try:
            if not (caller := await session.visitor(request)):
                return sign_in_form(_asked_for(request), 401)
            page_request = PageRequest(request, caller)
            return await caller.server.run_blocking(lambda: handler(page_request))
        except InputError as error:
            # A page's only input is the id or the name in its URL.
            refused = RefusedError(404, InputError(error.cause, "check the URL"))
        except (ClfarmError, RefusedError) as error:
            refused = RefusedError.of(error)
        except Exception:
            _log.exception("a page failed")
            failure = ClfarmError("the server failed to make this page", "its log has the cause")
            refused = RefusedError(500, failure)
        if refused.status == 401:
            return sign_in_form(_asked_for(request), 401, refused)
        return error_page(refused, caller.token.name if caller else "")

    return answer


def sign_in_form(target: str, status: int, refused: RefusedError | None = None) -> Response:
    said = _said(refused) if refused else None
    values = {"target": session.local_target(without_secrets(target)), "said": said}
    response = render("sign_in.html", values, status)
    response.headers.update(refused.headers if refused else {})
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def error_page(refused: RefusedError, token: str = "") -> Response:
    title = _TITLES.get(refused.status, "This page cannot be shown")
    values = {"title": title, "said": _said(refused), "token": token, "signed_in": bool(token)}
    response = render("error.html", values | {"away": refused.status == 503}, refused.status)
    response.headers.update(refused.headers)
    return response


def _said(refused: RefusedError) -> str:
    text = without_secrets(str(refused.error)[:LONGEST_TEXT])
    return f"{text[:1].upper()}{text[1:]}."


def _asked_for(request: Request) -> str:
    pairs = request.query_params.multi_items()
    query = urlencode([(name, without_secrets(text[:_LONGEST_PARAMETER])) for name, text in pairs])
    return (quote(request.scope["path"]) + (f"?{query}" if query else ""))[:1000]
