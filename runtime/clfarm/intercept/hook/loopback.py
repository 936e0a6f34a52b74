"""How an application and `clfarm run` reach each other on Windows, where Python has no Unix socket.

Any user can connect to a port, or listen at it later. So the address is a private file with the
port and two secrets, and each side shows the other one of them.
"""

from __future__ import annotations

import hmac
import os
import socket
import struct
import tempfile

SEND_FLAGS = 0
_HOST = "127.0.0.1"
_ADDRESS = struct.Struct("=H16s16s")
"""The port, the application's secret and that of `clfarm run`."""
_GREETING = struct.Struct("=16sQ")
"""A secret and a process's id."""
_GREETING_SECONDS = 30.0


def listen() -> tuple[socket.socket, str]:
    listener = socket.create_server((_HOST, 0), backlog=1024)
    address = os.path.join(tempfile.mkdtemp(prefix="clfarm-run-"), "socket")
    with open(address, "wb") as file:
        file.write(_ADDRESS.pack(listener.getsockname()[1], os.urandom(16), os.urandom(16)))
    return listener, address


def interrupt(waited_on: socket.socket) -> None:
    """On Windows, a shutdown wakes nobody."""
    waited_on.close()


def admit(connection: socket.socket, address: str) -> int:
    _, theirs, ours = _read(address)
    connection.settimeout(_GREETING_SECONDS)
    pid = _read_greeting(connection, theirs)
    _send_greeting(connection, ours)
    connection.settimeout(None)
    return pid


def connect(address: str, timeout: float) -> socket.socket:
    port, ours, theirs = _read(address)
    connection = socket.create_connection((_HOST, port), timeout)
    try:
        _send_greeting(connection, ours)
        _read_greeting(connection, theirs)
    except OSError:
        connection.close()
        raise
    return connection


def _read(address: str) -> tuple[int, bytes, bytes]:
    try:
        with open(address, "rb") as file:
            port, application, run = _ADDRESS.unpack(file.read())
    except (OSError, struct.error) as error:
        raise ConnectionRefusedError from error
    return port, application, run


def _send_greeting(connection: socket.socket, secret: bytes) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(_GREETING.pack(secret, os.getpid()))


def _read_greeting(connection: socket.socket, secret: bytes) -> int:
    greeting = b""
    try:
        while len(greeting) < _GREETING.size:
            more = connection.recv(_GREETING.size - len(greeting))
            if not more:
                raise ConnectionRefusedError
            greeting += more
    except OSError as error:
        raise ConnectionRefusedError from error
    shown, pid = _GREETING.unpack(greeting)
    if not hmac.compare_digest(shown, secret):
        raise ConnectionRefusedError
    return int(pid)
