"""The processes of a worker on Linux."""

import contextlib
import os
import resource
import signal
import subprocess
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from clfarm_workers.sandbox import confinement, forkserver, landlock, process_tree, seccomp
from clfarm_workers.sandbox.interface import Sandbox
from clfarm_workers.sandbox.messages import Order

INHERITED = forkserver.INHERITED
"""The only variables of the worker that every child gets."""
HOME_VARIABLES = ("XDG_CACHE_HOME", "HOME")
TEMPORARY_VARIABLES = ("TMPDIR",)
ONE_DRIVER_PER_CHILD = True
"""Whether the loader can be kept from the other drivers."""
ALARM_STATUS = -signal.SIGALRM
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
LIBRARY = r"/.*\.so(\.[\w.-]+)?"


def new_sandbox(environ: Mapping[str, str]) -> Sandbox:
    return forkserver.Forkserver(environ)


def confines_files() -> bool:
    return landlock.version() > 0


def why_unconfined() -> str | None:
    """None if a child is kept from both files and sockets."""
    complete = confines_files() and seccomp.available()
    return None if complete else "this system lacks Landlock or seccomp"


def cores() -> int:
    allowed = len(os.sched_getaffinity(0))
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(allowed, -(-quota // period))
    return allowed


def enter(order: Order) -> None:
    """A child's first step."""
    confinement.confine(order)


def set_alarm(seconds: float) -> None:
    """End this child with `ALARM_STATUS` after so long. Zero takes that back."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def usage() -> tuple[float, int]:
    """A child's seconds of CPU, and its peak of memory."""
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    cpu = sum(one.ru_utime + one.ru_stime for one in usages)
    return cpu, max(one.ru_maxrss for one in usages) * 1024


def run_tool(command: Sequence[str], cwd: str | None = None) -> subprocess.CompletedProcess[bytes]:
    """From a child. All that it prints is in `stdout`."""
    return subprocess.run(
        command,
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # So that it ends even if the monitor and the worker are killed together.
        preexec_fn=partial(process_tree.end_with, os.getpid(), signal.SIGKILL),
    )


def stop_with_supervisor(supervisor: int, stop_file: Path) -> None:
    """This process gets SIGTERM when its supervisor dies, or calls `request_stop`."""
    process_tree.end_with(supervisor, signal.SIGTERM)


def request_stop(process: subprocess.Popen[bytes], stop_file: Path) -> None:
    process.terminate()


def has_died(supervisor: int) -> bool:
    return os.getppid() != supervisor


def terminate_self() -> None:
    """Send this process SIGTERM, from any thread."""
    os.kill(os.getpid(), signal.SIGTERM)
