"""How an application and `clfarm run` reach each other on Linux. loopback.py has the same names."""

from __future__ import annotations

import os
import socket
import struct
import tempfile

SEND_FLAGS = socket.MSG_NOSIGNAL if hasattr(socket, "MSG_NOSIGNAL") else 0
# A socket's whole path must fit in 108 bytes.
_LONGEST_FOLDER = 70


def listen() -> tuple[socket.socket, str]:
    """A listener, and its address: a file that is alone in a new, private folder."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
    folder = tempfile.mkdtemp(prefix="clfarm-run-", dir=None if fits else "/tmp")
    address = os.path.join(folder, "socket")
    return socket.create_server(address, family=socket.AF_UNIX, backlog=1024), address


def interrupt(waited_on: socket.socket) -> None:
    """End an `accept` or a `recv`, in whichever thread waits in it."""
    waited_on.shutdown(socket.SHUT_RDWR)


def admit(connection: socket.socket, address: str) -> int:
    """The id of the process that has connected."""
    return _peer(connection)[0]


def connect(address: str, timeout: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(address)
        # Once `clfarm run` has ended, anyone could listen at its address.
        if _peer(connection)[1] != os.geteuid():
            raise ConnectionRefusedError
    except OSError:
        connection.close()
        raise
    return connection


def _peer(connection: socket.socket) -> tuple[int, int]:
    """The process and the user at the other end."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, uid, _ = struct.unpack("iII", credentials)
    return pid, uid
