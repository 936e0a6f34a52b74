"""The conversations between an application and the dispatcher. layer/wire.c speaks them too.

A message is a list of byte strings: their count, then each one's length and bytes, the numbers
as native 64-bit integers. The application speaks first, and waits for a reply to every message.
Each conversation has a connection of its own, and opens with `PROTOCOL` and one of these:

    layer | hook, thread, kind, folder, environment, options, obstacle, count, parts..., devices...
        <- load, token, interface, per device: log, binary, generic code
                                                          -> loaded, handle | rejected, why
        <- compile, token (at once, or after `rejected`)  -> built | failed, handle
        <- refuse, why (in place of `compile`)
        <- done
    library, thread (`clfarm.build`, which does its own lookups)
        <- compile     -> built | failed, handle, environment, lookups, snapshot, devices...
        <- done
    taken, thread (the application has asked for a program's binaries)
        <- send        -> handle, binaries...
    copy, thread (it is making a program from binaries)
        <- send        -> environment, the platform's name, binaries...
        <- load, token, generic code per binary     -> handle, or 0
    launch, handle, kernel, local size, global size if the local one is empty, `offset` or nothing
        <- done | enough (no more launches of this program are wanted)
    pass, what the application is doing that cannot be served
    started (a process has loaded OpenCL; it alone does not wait for a reply)

The parts of a `build` are its source; of a `compile`, that and each header's name and text; of a
`link`, the token of each input. kernel_info.py describes an interface. Generic code, unless it is
empty, is loaded in place of its binary; the application still gets the binary when it asks.

A device is the ten fields of `Identity`. An application that gets any other reply, or none,
builds as if there were no clfarm. A reply with no fields only says that the real one is to come.
"""

from __future__ import annotations

import os
import socket
import struct
import sys
from collections.abc import Sequence

if sys.platform == "win32":
    from . import loopback as transport
else:
    from . import unix_socket as transport

__all__ = ["transport"]

PROTOCOL = b"clfarm run 4"
EARLIER_OPENINGS = [
    [protocol, kind]
    for protocol in (b"clfarm run 1", b"clfarm run 2", b"clfarm run 3")
    for kind in (b"library", b"launch")
]
"""How the `clfarm.build` of an application that ships with an earlier release opens."""
EARLIER_DEVICE_FIELDS = 7
SOCKET_VARIABLE = "CLFARM_RUN_SOCKET"
RECORD_VARIABLE = "CLFARM_RUN_RECORDS"
"""Set while launches are wanted."""
_NUMBER = struct.Struct("=Q")
# Only a `clfarm run` that was stopped or is stuck takes this long.
_TIMEOUT_SECONDS = 30.0


def send(connection: socket.socket, fields: Sequence[bytes]) -> None:
    parts = [_NUMBER.pack(len(fields))]
    for field in fields:
        parts += [_NUMBER.pack(len(field)), field]
    connection.sendall(b"".join(parts), transport.SEND_FLAGS)


def receive(connection: socket.socket) -> list[bytes]:
    def read(size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (more := connection.recv(min(size - len(data), 2**20))):
                raise ConnectionResetError
            data += more
        return bytes(data)

    def number() -> int:
        return int(_NUMBER.unpack(read(_NUMBER.size))[0])

    return [read(number()) for _ in range(number())]


class Channel:
    """An application's end of one conversation with `clfarm run`."""

    def __init__(self) -> None:
        self._connection: socket.socket | None = None

    def ask(self, fields: Sequence[bytes]) -> list[bytes]:
        """The reply, which is one empty field if there is nobody to give it."""
        try:
            if self._connection is None:
                self._connection = transport.connect(
                    os.environ.get(SOCKET_VARIABLE, ""), _TIMEOUT_SECONDS
                )
                fields = [PROTOCOL, *fields]
            send(self._connection, fields)
            while not (reply := receive(self._connection)):
                pass
            return reply
        except OSError:
            self.close()
            return [b""]

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
