"""The sandbox of Windows: each child is a new process, in a job object of its own."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from ctypes import wintypes
from pathlib import Path

import msgspec
import psutil

assert sys.platform == "win32"

from clfarm.system import kernel32  # noqa: E402
from clfarm.system.job_object import KILLED, JobObject  # noqa: E402
from clfarm_workers.sandbox import interface  # noqa: E402
from clfarm_workers.sandbox.messages import PRINTED, REPORT, ExitStatus, Order  # noqa: E402

INHERITED = (
    *("PATH", "PATHEXT", "COMSPEC", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "OCL_ICD_FILENAMES"),
    *("PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "COMMONPROGRAMFILES"),
    *("NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE"),
)
_PROGRAM = "clfarm_workers.builder.child.single_task"
_POLL_SECONDS = 0.1
# Python's imports are no part of a build, and a virus scanner can make them slow.
_IMPORT_SECONDS = 60.0
_DYING_SECONDS = 10.0
# We stop a tree at its limit, and can then say why. Windows stops one that grows between two looks.
_HARD_LIMIT = 1.25
_THIS_PROCESS = wintypes.HANDLE(-1)


class JobSandbox:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environment = interface.python_environment(environ, INHERITED)

    def start(self) -> None:
        """Nothing runs between orders."""

    def close(self) -> None:
        """Each child's job object has been closed by its `run`."""

    def run(self, order: Order, stop: threading.Event) -> interface.Outcome:
        (path := Path(order.folder, "order.json")).write_bytes(msgspec.json.encode(order))
        try:
            with (
                contextlib.closing(JobObject(memory=int(order.memory * _HARD_LIMIT))) as job,
                open(Path(order.folder, PRINTED), "ab") as printed,
            ):
                child = job.start(
                    [sys.executable, "-P", "-m", _PROGRAM, str(path)],
                    creationflags=subprocess.CREATE_NO_WINDOW,
                    env=self._environment | order.environment,
                    cwd=order.environment["PWD"],
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=printed,
                )
                try:
                    ended = _watch(order, job, child, stop)
                finally:
                    _kill_and_wait(job, child)
        except OSError as error:
            raise interface.WorkerFault(f"cannot run a child: {error}") from error
        return interface.Outcome.of(order, ended)


def leave(status: int) -> None:
    """End this child at once. Drivers can hang or crash as they unload."""
    kernel32.call("TerminateProcess", _THIS_PROCESS, status)


def _watch(
    order: Order, job: JobObject, child: subprocess.Popen[bytes], stop: threading.Event
) -> ExitStatus:
    start = time.monotonic() + _IMPORT_SECONDS
    while not stop.is_set():
        with contextlib.suppress(subprocess.TimeoutExpired):
            return ExitStatus("exit", child.wait(_POLL_SECONDS))
        now = time.monotonic()
        if now < start and os.path.exists(f"{order.folder}/{REPORT}"):
            start = now
        if sum(map(_committed, job.process_ids())) > order.memory:
            return ExitStatus("memory", KILLED)
        if order.is_overdue(now - start):
            return ExitStatus("timeout", KILLED)
    raise interface.Abandoned()


def _committed(pid: int) -> int:
    try:
        return int(psutil.Process(pid).memory_info().vms)
    except psutil.Error:
        return 0


def _kill_and_wait(job: JobObject, child: subprocess.Popen[bytes]) -> None:
    """Its files cannot be removed until all of the tree has gone."""
    job.kill()
    deadline = time.monotonic() + _DYING_SECONDS
    while (child.poll() is None or job.process_ids()) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS / 10)
