"""Who may ask for what."""

import math
import time

from clfarm.binaries.server.token import Scope, Token, covers
from clfarm.errors import AccessError, InputError, LimitError
from clfarm.text import count
from clfarm_farm.backend.tokens import Tokens
from clfarm_farm.server.context import Caller, ServerContext
from clfarm_farm.server.refusals import RefusedError

_NEW_TOKEN = "ask the farm's owner for a new one"


def digest_of(text: str) -> str:
    """The hash by which the farm would know this token."""
    try:
        return Token.parse(text).digest
    except InputError:
        cause = "that is not a token" if text else "the request has no token"
        raise _unknown(cause, "give the whole line that clfarm token create printed") from None


async def admit(server: ServerContext, digest: str, needed: Scope) -> Caller:
    """Redis is asked every time, so that a revoked token stops working at once."""
    tokens = Tokens(server.farm)
    admission = await server.run_batched(
        digest, None, lambda batch: tokens.admit(digest, len(batch))
    )
    if not admission:
        raise _unknown("the server does not know this token, or it was revoked", _NEW_TOKEN)
    token, now, wait = admission
    if token.expired(now):
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(token.expires))
        raise _unknown(f"token {token.name} expired on {when}", _NEW_TOKEN)
    if wait:
        error = LimitError(
            f"token {token.name} is over its limit of {count(token.rate, 'request')} a second",
            "try again in a moment, or ask the farm's owner for a token with a higher --rate",
        )
        raise RefusedError(429, error, {"Retry-After": str(math.ceil(wait))})
    if not covers(token.scope, needed):
        raise AccessError(
            f"token {token.name} has scope {token.scope}, and this needs {needed}",
            f"ask the farm's owner for a token with --scope {needed}",
        )
    return Caller(server, token, now)


def _unknown(cause: str, remedy: str) -> RefusedError:
    return RefusedError(401, AccessError(cause, remedy), {"WWW-Authenticate": "Bearer"})
