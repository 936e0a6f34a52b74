"""Requests that take little CPU time, so that a server on the same cores can show its own speed."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable

from clfarm.binaries.server import protocol


def request(target: str, token: str, body: bytes = b"") -> bytes:
    lines = (
        f"{'POST' if body else 'GET'} {protocol.PREFIX}{target} HTTP/1.1",
        "host: 127.0.0.1",
        f"authorization: Bearer {token}",
        f"{protocol.NONCE_HEADER}: {os.urandom(16).hex()}",
        f"content-length: {len(body)}",
    )
    return "\r\n".join([*lines, "", ""]).encode() + body


@contextlib.asynccontextmanager
async def connection(port: int) -> AsyncIterator[Callable[[bytes], Awaitable[bytes]]]:
    """Gives a function from a request to its reply's body. The signature is not checked."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(data: bytes) -> bytes:
        writer.write(data)
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        body = await reader.readexactly(int(re.findall(r"content-length: (\d+)", head)[0]))
        if protocol.SIGNATURE_HEADER.lower() not in head:
            raise RuntimeError(f"the server refused: {body!r}")
        return body

    with contextlib.closing(writer):
        yield ask
