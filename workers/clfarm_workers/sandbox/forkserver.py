"""The worker's end of the forkserver: hand over an order, and wait for the child."""

import contextlib
import os
import signal
import socket
import stat
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from clfarm.errors import ClfarmError
from clfarm_workers.sandbox.messages import REPORT, ChildReport, Ending, Order

_MOST_REPORT_BYTES = 16 * 2**20
_PROGRAM = "clfarm_workers.builder.child"
INHERITED = ("PATH", "LD_LIBRARY_PATH")


class WorkerFault(ClfarmError):
    """The machine failed, not the program, so the job is worth another attempt."""


class Abandoned(ClfarmError):
    """The build was stopped, since nobody wants its result from this worker any more."""


class Outcome(NamedTuple):
    ending: Ending
    report: ChildReport
    folder: Path

    def read(self, name: str, most: int) -> bytes:
        return read_left(self.folder / name, most)


class Forkserver:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environment = {name: environ[name] for name in INHERITED if name in environ} | {
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "PYTHONUTF8": "1",
            "PYOPENCL_NO_CACHE": "1",
            # Landlock holds only the threads that start after it.
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> socket.socket:
        """Start it unless it runs. `run` does so too; doing it early hides the imports."""
        with self._lock:
            if self._running and self._running[0].poll() is None:
                return self._running[1]
            self.close()
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", _PROGRAM, str(theirs.fileno())],
                    env=self._environment,
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    cwd="/",
                    start_new_session=True,
                )
            self._running = process, ours
            return ours

    def close(self) -> None:
        if self._running:
            process, control = self._running
            self._running = None
            control.close()
            process.kill()
            process.wait()

    def run(self, order: Order, stop: threading.Event) -> Outcome:
        ours, theirs = socket.socketpair()
        try:
            with ours:
                with theirs:
                    socket.send_fds(self.start(), [b"."], [theirs.fileno()])
                ours.sendall(msgspec.json.encode(order) + b"\n")
                ending = _await_ending(ours, stop)
        except OSError as error:
            raise WorkerFault(f"cannot reach the child's monitor: {error}") from error
        folder = Path(order.folder)
        try:
            report = msgspec.json.decode(
                read_left(folder / REPORT, _MOST_REPORT_BYTES), type=ChildReport
            )
        except msgspec.DecodeError:
            report = ChildReport()
        return Outcome(ending, report, folder)


def _await_ending(monitor: socket.socket, stop: threading.Event) -> Ending:
    """The monitor sends the child's id, kills the tree, sends the ending, and hangs up."""
    said = b""
    monitor.settimeout(0.1)
    while not stop.is_set():
        with contextlib.suppress(TimeoutError):
            if not (more := monitor.recv(4096)):
                break
            said += more
    else:
        monitor.shutdown(socket.SHUT_WR)
        monitor.settimeout(5)
        with contextlib.suppress(OSError):
            while monitor.recv(4096):
                pass
        raise Abandoned("the build was stopped")
    child, _, ending = said.partition(b"\n")
    if ending:
        return msgspec.json.decode(ending, type=Ending)
    if child:
        with contextlib.suppress(OSError):
            os.killpg(int(child), signal.SIGKILL)
    raise WorkerFault("the child's monitor died")


def read_left(path: Path, most: int) -> bytes:
    """Up to `most` bytes of a file that a child left, if it is a plain file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        return b""
    with open(descriptor, "rb") as file:
        return file.read(min(most, status.st_size))
