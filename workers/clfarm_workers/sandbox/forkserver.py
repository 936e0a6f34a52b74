"""The sandbox of Linux: the worker hands an order to the forkserver, and waits for the child."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping

import msgspec

from clfarm_workers.sandbox.interface import Abandoned, Outcome, WorkerFault, python_environment
from clfarm_workers.sandbox.messages import ExitStatus, Order

_PROGRAM = "clfarm_workers.builder.child"
INHERITED = ("PATH", "LD_LIBRARY_PATH")


class Forkserver:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environment = python_environment(environ, INHERITED)
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> socket.socket:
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
                ended = _await_exit(ours, stop)
        except OSError as error:
            raise WorkerFault(f"cannot reach the child's monitor: {error}") from error
        return Outcome.of(order, ended)


def _await_exit(monitor: socket.socket, stop: threading.Event) -> ExitStatus:
    """The monitor sends the child's id, kills the tree, sends the exit status, and hangs up."""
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
        raise Abandoned()
    child, _, ended = said.partition(b"\n")
    if ended:
        return msgspec.json.decode(ended, type=ExitStatus)
    if child:
        with contextlib.suppress(OSError):
            os.killpg(int(child), signal.SIGKILL)
    raise WorkerFault("the child's monitor died")
