"""How much a broken server or release delays an application's first start, and its next start.

    python -m benchmarks.bad_source [--runs N]

A start is a new process that makes ten lookups, with the default settings. It is compared with the
same process with no server or release named.
"""

import argparse
import contextlib
import os
import socket
import socketserver
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import bench
from benchmarks.lookup import source
from clfarm.binaries.release.lock_file import LockFile
from clfarm.binaries.server.token import Token
from clfarm.programs.scan import scan
from tests.support.release import new_key
from tests.support.user import User

SOURCES = [source(number) for number in range(10)]
_START = f"""
import os, pathlib, sys
from clfarm.binaries.lookup import look_up
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.scan import scan
lock, device = next(map(pathlib.Path, sys.argv[1:]), None), Fingerprint({{"device": "any"}})
for text in {SOURCES}:
    look_up("k", scan(text), device, os.environ, lock=lock)
"""
_HEAD = b"HTTP/1.1 200 OK\r\nClfarm-Signature: 00\r\ncontent-length: 100\r\n\r\n"


def stalled(connection: socket.socket) -> None:
    while connection.recv(4096):
        pass


def slow(connection: socket.socket) -> None:
    for byte in _HEAD + bytes(100):
        connection.sendall(bytes([byte]))
        time.sleep(0.2)


def wrong(connection: socket.socket) -> None:
    while connection.recv(4096):
        connection.sendall(_HEAD + bytes(100))


@contextlib.contextmanager
def host(behave: Callable[[socket.socket], None] | None) -> Iterator[str]:
    """With None, its port refuses connections."""

    def handle(connection: socket.socket, *_: object) -> None:
        with contextlib.suppress(OSError):
            behave(connection)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle, False) as server:
        server.daemon_threads = True
        server.server_bind()
        if behave:
            server.server_activate()
            threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        if behave:
            server.shutdown()


def added_seconds(kind: str, url: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        user, command = User(Path(folder)), [sys.executable, "-c", _START]
        alone = bench.timed(user, *command)
        if kind == "server":
            token = Token.of("submit", os.urandom(20), os.urandom(32))
            user.variables |= {"CLFARM_URL": url, "CLFARM_TOKEN": token.text}
        else:
            names = {scan(text).id: "k" for text in SOURCES}
            command.append(lock := Path(folder, "clfarm.lock"))
            LockFile(os.urandom(16).hex(), url, new_key().public, names).write(lock)
        first, second = (bench.timed(user, *command) - alone for _ in range(2))
        if not any(user.home.glob("paused/*.json")):
            sys.exit(f"clfarm did not pause its requests to the broken {kind}")
    return first, second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    for kind in ("server", "release"):
        for behave in (None, stalled, slow, wrong):
            with host(behave) as url:
                first, second = zip(*(added_seconds(kind, url) for _ in range(runs)), strict=True)
            print(
                f"{kind}, {behave.__name__ if behave else 'down'}:"
                f" {bench.spread(first, '.2f')} s, target at most 1;"
                f" the next start {bench.spread(second, '.2f')} s"
            )


if __name__ == "__main__":
    main()
