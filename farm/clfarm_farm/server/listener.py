"""Running the application on a socket, until a signal stops it."""

import asyncio
import logging
import re
import socket
import ssl
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from clfarm.errors import InputError
from clfarm.system import host

# Every rank of a large job may connect at once, and stay connected.
_BACKLOG, _OPEN_FILES = 4096, 65536
# Longer than a proxy's usual minute, so that the proxy is the one to close a connection.
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_SECONDS = 5
_log = logging.getLogger("clfarm")


class Listener:
    """It binds at once, so that a bad address or certificate is refused before a farm starts."""

    def __init__(self, address: str, certificate: Path | None, key: Path | None) -> None:
        match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})", address, re.ASCII)
        if not match or int(match[3]) > 65535:
            raise InputError(
                f"--listen {address} is not an address",
                "write HOST:PORT, such as 127.0.0.1:8470, or 0.0.0.0:8470 for other machines",
            )
        _check_tls(certificate, key)
        self._certificate, self._key = certificate, key
        family = socket.AF_INET6 if match[1] else socket.AF_INET
        try:
            place = (match[1] or match[2], int(match[3]))
            self._socket = socket.create_server(place, family=family, backlog=_BACKLOG)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"cannot listen on {address}: {getattr(error, 'strerror', error)}",
                "choose another address with --listen",
            ) from error
        # asyncio sets this only on sockets that it made, and a reply would wait 40 ms without it.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name, port = address.rpartition(":")[0], self._socket.getsockname()[1]
        self.url = f"{'https' if certificate else 'http'}://{name}:{port}"

    def run(self, app: FastAPI) -> None:
        host.allow_open_files(_OPEN_FILES)
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            ssl_certfile=self._certificate,
            ssl_keyfile=self._key,
        )
        _log.info("Serving the farm on %s", self.url)
        # The default loop of Windows stops accepting for good if a client hangs up too early.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(uvicorn.Server(config).serve([self._socket]))


def _check_tls(certificate: Path | None, key: Path | None) -> None:
    if key and not certificate:
        raise InputError("--tls-key goes with --tls-cert", "name the certificate too")
    try:
        if certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(
            f"cannot use the certificate {certificate} with its key: {error.strerror}",
            "give --tls-cert and --tls-key as PEM files that belong together, with no password",
        ) from error
