"""`clfarm serve`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from clfarm.units import parse_bytes
from clfarm_workers.local.connect import connect_for_server

app = typer.Typer()


@app.command()
def serve(
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            envvar="CLFARM_LISTEN",
            help="The address to listen on. To accept other machines, use 0.0.0.0:PORT.",
        ),
    ] = "127.0.0.1:8470",
    tls_cert: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", envvar="CLFARM_TLS_CERT", help="Serve HTTPS with this PEM certificate."
        ),
    ] = None,
    tls_key: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            envvar="CLFARM_TLS_KEY",
            help="The certificate's private key, as a PEM file.",
        ),
    ] = None,
    max_request: Annotated[
        str,
        typer.Option(
            metavar="SIZE",
            envvar="CLFARM_MAX_REQUEST",
            help="The largest upload of sources to accept.",
        ),
    ] = "64M",
) -> None:
    """Serve the farm over HTTP, in the foreground."""
    from clfarm_farm.server.app import create_app
    from clfarm_farm.server.listener import Listener
    from clfarm_workers.worker.log_format import start_logging

    most_bytes, listener = parse_bytes(max_request), Listener(listen, tls_cert, tls_key)
    application = create_app(connect_for_server(), most_bytes)
    start_logging()
    with contextlib.suppress(KeyboardInterrupt):
        listener.run(application)
