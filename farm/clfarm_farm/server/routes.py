"""How a function becomes a route of the API: admitted, limited in size, checked and signed."""

import inspect
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar, get_type_hints

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from clfarm.binaries.server import protocol
from clfarm.binaries.server.token import Scope
from clfarm.errors import ClfarmError, InputError, TooLargeError
from clfarm.hashing import sha256
from clfarm.units import format_bytes
from clfarm_farm.server.access import admit, digest_of
from clfarm_farm.server.context import Caller, ServerContext
from clfarm_farm.server.refusals import RefusedError, refusal

F = TypeVar("F", bound=Callable[..., Any])
_CHUNK = 2**20
_JSON = "application/json"


class Download(NamedTuple):
    """A reply that is bytes, not JSON."""

    data: bytes
    sha256: str


@dataclass(frozen=True)
class ApiRoute:
    """A handler takes the `Caller`, then by name the path's and the query's parameters and `body`.

    Its annotations are checked by msgspec, which defines the farm's records, and they also make
    the OpenAPI description. It runs in a thread unless it is `async`.
    """

    method: str
    path: str
    scope: Scope
    most_bytes: int | None
    """Of the body; None for the server's limit on uploads."""
    handler: Callable[..., Any]

    @cached_property
    def types(self) -> dict[str, Any]:
        hints = get_type_hints(self.handler, include_extras=True)
        return {name: kind for name, kind in hints.items() if kind is not Caller}

    @cached_property
    def parameters(self) -> dict[str, bool]:
        """Those of the path and the query, each with whether it is required."""
        given = inspect.signature(self.handler).parameters
        names = (name for name in self.types if name not in ("body", "return"))
        return {name: given[name].default is inspect.Parameter.empty for name in names}

    async def answer(self, request: Request) -> Response:
        server: ServerContext = request.app.state.server
        try:
            caller = await admit(server, digest_of(bearer(request)), self.scope)
            body = await read_body(request, self.most_bytes or server.most_request_bytes)
            if inspect.iscoroutinefunction(self.handler):
                result = await self.handler(caller, **self._arguments(request, body))
            else:
                result = await server.run_blocking(
                    lambda: self.handler(caller, **self._arguments(request, body))
                )
        except (ClfarmError, RefusedError) as error:
            return refusal(RefusedError.of(error))
        return _signed(request, caller, body, result)

    def _arguments(self, request: Request, body: bytes) -> dict[str, Any]:
        given, arguments = {**request.query_params, **request.path_params}, {}
        try:
            for name, required in self.parameters.items():
                if required or name in given:
                    kind = self.types[name]
                    arguments[name] = msgspec.convert(given.get(name), kind, strict=False)
            if (name := "body") in self.types:
                arguments[name] = msgspec.json.decode(body, type=self.types[name])
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise InputError(
                f"the request's {name} is not valid: {error}", "see /api/v1/openapi.json"
            ) from error
        return arguments


class Routes(list[ApiRoute]):
    """A module's routes. A path follows the API's prefix."""

    def get(self, path: str, scope: Scope) -> Callable[[F], F]:
        return partial(self._add, "GET", path, scope, 1)

    def post(self, path: str, scope: Scope, *, most_bytes: int | None) -> Callable[[F], F]:
        return partial(self._add, "POST", path, scope, most_bytes)

    def _add(self, method: str, path: str, scope: Scope, most_bytes: int | None, handler: F) -> F:
        self.append(ApiRoute(method, protocol.PREFIX + path, scope, most_bytes, handler))
        return handler


def bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


async def read_body(request: Request, most: int) -> bytes:
    """A body that says it is too large is refused unread."""
    chunks, size = [], int(request.headers.get("content-length", 0))
    try:
        if size <= most:
            size = 0
            async for chunk in request.stream():
                if (size := size + len(chunk)) > most:
                    break
                chunks.append(chunk)
    except ClientDisconnect:
        raise InputError("the request ended early", "send it again") from None
    if size > most:
        error = TooLargeError(
            f"the request is over this route's limit of {format_bytes(most)}",
            "send less at once; for sources, the farm's owner can raise clfarm serve --max-request",
        )
        raise RefusedError(413, error)
    return b"".join(chunks)


def _signed(request: Request, caller: Caller, body: bytes, result: object) -> Response:
    if isinstance(result, Download):
        (data, digest), kind = result, "application/octet-stream"
    else:
        data, kind = msgspec.json.encode(result), _JSON
        digest = sha256(data)
    path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    target, nonce = f"{path}?{query}" if query else path, request.headers.get(protocol.NONCE_HEADER)
    text = protocol.signed_text(nonce or "", request.method, target, sha256(body), digest)
    headers = {
        protocol.SIGNATURE_HEADER: _key(caller.token.signing_key).sign(text).hex(),
        "Cache-Control": "no-store, no-transform",
    }
    if len(data) <= _CHUNK:
        return Response(data, 200, headers, kind)
    return StreamingResponse(_chunks(data), 200, headers | {"Content-Length": str(len(data))}, kind)


async def _chunks(data: bytes) -> AsyncIterator[bytes]:
    """Written whole, a large binary would be copied once for each client that is reading it."""
    for start in range(0, len(data), _CHUNK // 4):
        yield data[start : start + _CHUNK // 4]


@lru_cache(1024)
def _key(text: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(text))
