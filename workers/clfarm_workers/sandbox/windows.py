"""The processes of a worker on Windows. linux.py says what each name is for."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

assert sys.platform == "win32"

from clfarm.system import host  # noqa: E402
from clfarm_workers.sandbox import job_sandbox  # noqa: E402
from clfarm_workers.sandbox.interface import Sandbox  # noqa: E402
from clfarm_workers.sandbox.messages import Order  # noqa: E402

INHERITED = job_sandbox.INHERITED
HOME_VARIABLES = ("LOCALAPPDATA", "APPDATA", "USERPROFILE", "HOME")
TEMPORARY_VARIABLES = ("TEMP", "TMP", "TMPDIR")
# The loader always reads the registry.
ONE_DRIVER_PER_CHILD = False
ALARM_STATUS = 1460
"""Windows calls it ERROR_TIMEOUT."""
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGBREAK)
LIBRARY = r"(?i).*\.dll"

_POLL_SECONDS = 0.2
_alarms: list[threading.Timer] = []
_orphaned = threading.Event()


def new_sandbox(environ: Mapping[str, str]) -> Sandbox:
    return job_sandbox.JobSandbox(environ)


def confines_files() -> bool:
    return False


def why_unconfined() -> str | None:
    return "Windows has no Landlock"


def cores() -> int:
    return os.cpu_count() or 1


def enter(order: Order) -> None:
    """It was started with its order's folder and variables."""
    host.crash_quietly()


def set_alarm(seconds: float) -> None:
    while _alarms:
        _alarms.pop().cancel()
    if seconds:
        _alarms.append(alarm := threading.Timer(seconds, job_sandbox.leave, [ALARM_STATUS]))
        alarm.start()


def usage() -> tuple[float, int]:
    """Of the child alone."""
    return time.process_time(), psutil.Process().memory_info().peak_wset


def run_tool(command: Sequence[str], cwd: str | None = None) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def stop_with_supervisor(supervisor: int, stop_file: Path) -> None:
    """No process can send another a signal, so a thread looks out for both."""

    def watch() -> None:
        if _dies_first(supervisor, stop_file):
            _orphaned.set()
        terminate_self()

    signal.signal(signal.SIGBREAK, lambda *_: terminate_self())
    threading.Thread(target=watch, daemon=True).start()


def _dies_first(supervisor: int, stop_file: Path) -> bool:
    try:
        process = psutil.Process(supervisor)
        while not stop_file.exists():
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                return True
    except psutil.NoSuchProcess:
        return True
    return False


def request_stop(process: subprocess.Popen[bytes], stop_file: Path) -> None:
    stop_file.touch()


def has_died(supervisor: int) -> bool:
    return _orphaned.is_set()


def terminate_self() -> None:
    signal.raise_signal(signal.SIGTERM)
