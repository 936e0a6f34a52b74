"""Requests to a server. Whatever comes back from here was signed for this very request."""

import contextlib
import os
from functools import partial
from typing import Any, TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from urllib3 import BaseHTTPResponse, exceptions

from clfarm.binaries.server import protocol
from clfarm.binaries.server.address import ServerAddress
from clfarm.deadline import Deadline
from clfarm.errors import ClfarmError, FarmError, OutageError, TooLargeError
from clfarm.hashing import sha256
from clfarm.http_client import HttpClient, explain_failure
from clfarm.text import one_line, without_secrets

T = TypeVar("T")
_TIMEOUT_SECONDS = 120.0
_MOST_REPLY_BYTES = 2**30
_MOST_REFUSAL_BYTES = 4096
_CHUNK = 2**20
_REMEDY = "check CLFARM_URL, and that clfarm serve is running there"


class ServerConnection:
    """Any number of threads may use it."""

    def __init__(self, address: ServerAddress) -> None:
        self.address = address
        self._client = HttpClient(_TIMEOUT_SECONDS, connections=8)
        self._key = Ed25519PublicKey.from_public_bytes(address.token.public_key)
        self.has_answered = False
        """Whether a reply has shown that this is the server which the token is for."""

    def ask(self, target: str, reply: type[T], body: object = None, **limits: Any) -> T:
        """A POST of the body as JSON, or without one a GET. `limits` are those of `fetch`."""
        data = self.fetch(target, None if body is None else msgspec.json.encode(body), **limits)
        try:
            return msgspec.json.decode(data, type=reply)
        except msgspec.MsgspecError as error:
            raise FarmError(
                f"the reply of {self.address.url} cannot be read: {error}", "upgrade clfarm here"
            ) from error

    def fetch(
        self,
        target: str,
        body: bytes | None = None,
        *,
        deadline: Deadline | None = None,
        most: int = _MOST_REPLY_BYTES,
    ) -> bytes:
        """`target` follows the API's prefix. The server's own errors are raised as it gave them."""
        exchange = partial(self._exchange, protocol.PREFIX + target, body, deadline, most)
        try:
            return deadline.run(exchange) if deadline else exchange()
        except (exceptions.HTTPError, OSError, ValueError) as error:
            seconds = deadline.seconds if deadline else _TIMEOUT_SECONDS
            cause, remedy = explain_failure(error, self.address.url, seconds)
            raise OutageError(cause, remedy or _REMEDY) from None

    def close(self) -> None:
        self._client.close()

    def _exchange(
        self, target: str, body: bytes | None, deadline: Deadline | None, most: int
    ) -> bytes:
        method, nonce = "GET" if body is None else "POST", os.urandom(16).hex()
        headers = {
            "authorization": f"Bearer {self.address.token.text}",
            protocol.NONCE_HEADER: nonce,
        }
        if body is not None:
            headers["content-type"] = "application/json"
        # No redirect is followed, since the token and any sources would go with it.
        response = self._client.request(
            method,
            self.address.url + target,
            body=body,
            headers=headers,
            retries=False,
            preload_content=False,
        )
        try:
            if response.status != 200:
                raise self._refusal(response, _read(response, _MOST_REFUSAL_BYTES, deadline))
            signature = response.headers.get(protocol.SIGNATURE_HEADER, "")
            data = _read(response, most, deadline) if signature else b""
        finally:
            if not response.closed:
                response.close()
            response.release_conn()
        text = protocol.signed_text(nonce, method, target, sha256(body or b""), sha256(data))
        try:
            self._key.verify(bytes.fromhex(signature), text)
        except (InvalidSignature, ValueError):
            raise FarmError(
                f"a reply from {self.address.url} does not match its signature",
                "check CLFARM_URL, and any proxy on the way",
            ) from None
        self.has_answered = True
        return data

    def _refusal(self, response: BaseHTTPResponse, data: bytes) -> ClfarmError:
        with contextlib.suppress(msgspec.MsgspecError, UnicodeError):
            said = msgspec.json.decode(data, type=protocol.Refusal)
            texts = (one_line(without_secrets(text)) for text in (said.cause, said.remedy))
            return protocol.Refusal(said.kind, *texts).error()
        cause = f"{self.address.url} answers with status {response.status} and no clfarm reply"
        if response.status == 413:
            return TooLargeError(
                cause, "raise the request size limit of the proxy in front of the server"
            )
        if response.get_redirect_location():
            return FarmError(cause, "put the address that it redirects to in CLFARM_URL")
        return (OutageError if response.status >= 500 else FarmError)(cause, _REMEDY)


def _read(response: BaseHTTPResponse, most: int, deadline: Deadline | None) -> bytes:
    chunks, size = [], 0
    while size <= most and (chunk := response.read1(_CHUNK)):
        chunks.append(chunk)
        size += len(chunk)
        if deadline:
            deadline.progress(len(chunk))
    return b"".join(chunks)
