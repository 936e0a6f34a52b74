"""Who is looking at a page: a cookie that any server of the farm can check, or a bearer token."""

import hmac
import re
from urllib.parse import urlsplit

from fastapi import Request, Response

from clfarm.errors import AccessError, LimitError
from clfarm_farm.backend.tokens import TokenRecord
from clfarm_farm.server.access import admit, digest_of
from clfarm_farm.server.context import Caller, ServerContext
from clfarm_farm.server.refusals import RefusedError
from clfarm_farm.server.routes import bearer

COOKIE = "clfarm_session"
LIFETIME_SECONDS = 7 * 86400
_SHAPE = re.compile(r"([0-9a-f]{64})\.([0-9]{1,12})\.[0-9a-f]{64}")


def cookie_value(token: TokenRecord, expires: int) -> str:
    """It does not hold the token, so it is of no use to the API."""
    claim = f"{token.digest}.{expires}"
    mac = hmac.digest(bytes.fromhex(token.signing_key), f"{COOKIE} {claim}".encode(), "sha256")
    return f"{claim}.{mac.hex()}"


def begin(request: Request, response: Response, caller: Caller) -> None:
    value = cookie_value(caller.token, int(caller.now) + LIFETIME_SECONDS)
    # With Strict, a link to a build from a chat or a CI page would ask for the token again.
    response.set_cookie(
        COOKIE, value, LIFETIME_SECONDS, secure=_is_https(request), httponly=True, samesite="lax"
    )


def end(request: Request, response: Response) -> None:
    response.delete_cookie(COOKIE, secure=_is_https(request), httponly=True, samesite="lax")


async def visitor(request: Request) -> Caller | None:
    """None if the request has neither a token nor a session."""
    server: ServerContext = request.app.state.server
    if token := bearer(request):
        return await admit(server, digest_of(token), "read")
    if not (cookie := request.cookies.get(COOKIE)):
        return None
    ended = RefusedError(401, AccessError("your session has ended", "sign in again"))
    if not (match := _SHAPE.fullmatch(cookie)):
        raise ended
    # The cookie is not checked yet, so no refusal may give the token's name or scope.
    try:
        caller = await admit(server, match[1], "read")
    except AccessError:
        raise ended from None
    except RefusedError as refused:
        if refused.status != 429:
            raise ended from None
        error = LimitError("the token is over its limit of requests", "try again in a moment")
        raise RefusedError(429, error, refused.headers) from None
    expires = int(match[2])
    if not hmac.compare_digest(cookie, cookie_value(caller.token, expires)):
        raise ended
    if caller.now >= expires:
        raise ended
    return caller


def check_same_site(request: Request) -> None:
    """Refuse a form that another site has sent. A script sends neither header."""
    headers = request.headers
    # Browsers send this only over HTTPS and to localhost.
    if site := headers.get("sec-fetch-site"):
        ours = site in ("same-origin", "none")
    else:
        hosts = (headers.get("host"), headers.get("x-forwarded-host"))
        ours = "origin" not in headers or headers["origin"].rpartition("://")[2] in hosts
    if not ours:
        raise AccessError("this form was sent from another site", "use the server's own page")


def local_target(text: str) -> str:
    """A path on this server. Browsers take a backslash for a slash, and drop tabs and newlines."""
    local = re.fullmatch(r"/(?!/)[!-\[\]-~]{0,1000}", text)
    return text if local and urlsplit(text).path not in ("/sign-in", "/sign-out") else "/"


def _is_https(request: Request) -> bool:
    """A proxy may be the one that speaks TLS. Whoever lies about that harms only themselves."""
    forwarded = request.headers.get("x-forwarded-proto", "")
    claims = (request.scope["scheme"], forwarded, request.headers.get("origin", ""))
    return any(claim.startswith("https") for claim in claims)
