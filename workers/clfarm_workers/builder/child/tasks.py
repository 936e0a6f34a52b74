"""The child itself: shut the doors, then do the one task."""

from __future__ import annotations

import contextlib
import importlib
import os
import resource
import signal
from pathlib import Path

from clfarm_workers.builder.child import compiling, device_query, offline
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.sandbox import landlock
from clfarm_workers.sandbox.messages import (
    MOST_BINARY_BYTES,
    PRINTED,
    Compile,
    CompileOffline,
    ListDevices,
    Load,
    Order,
    Prove,
)

# A confined child cannot read Python's own files, so what is imported late is imported now.
for _name in (
    *("encodings.ascii", "encodings.cp437", "encodings.latin_1", "platform"),
    *("pyopencl.characterize", "pyopencl.invoker"),
):
    importlib.import_module(_name)

_ALWAYS_READABLE = (
    *("/etc/ld.so.cache", "/etc/localtime", "/proc/cpuinfo", "/proc/meminfo"),
    *("/sys/bus", "/sys/class", "/sys/dev", "/sys/devices", "/sys/module", "/sys/fs/cgroup"),
)
# NVIDIA's driver names its threads by writing under /proc/self.
_ALWAYS_USABLE = ("/dev/null", "/dev/zero", "/dev/urandom", "/proc/self")


def run(order: Order) -> None:
    reporter = ReportFile(Path(order.folder))
    try:
        _settle(order)
        match task := order.task:
            case ListDevices():
                device_query.survey(reporter)
            case Prove():
                device_query.prove(task.fingerprint)
            case Compile():
                compiling.compile_program(task, order.device_lock, reporter)
            case Load():
                compiling.load_program(task, order.device_lock, reporter)
            case CompileOffline():
                offline.compile_program(task, reporter)
        reporter.report.done = True
    except device_query.DeviceGone:
        reporter.report.driver_changed = True
    except Exception as error:
        reporter.report.error = f"{type(error).__name__}: {error}"
    reporter.save()


def _settle(order: Order) -> None:
    printed = os.open(f"{order.folder}/{PRINTED}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(printed, 1)
    os.dup2(printed, 2)
    # PoCL looks for includes in the working directory, so it is an empty one.
    os.chdir(order.environment["PWD"])
    kept = {"PYOPENCL_HOME": os.environ["PYOPENCL_HOME"]} if "PYOPENCL_HOME" in os.environ else {}
    os.environ.clear()
    os.environ.update(kept | order.environment)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 * MOST_BINARY_BYTES,) * 2)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    if order.readable is not None:
        for name in order.imports:
            importlib.import_module(name)
        locks = [order.device_lock] if order.device_lock else []
        landlock.confine(
            order.folder,
            [*_ALWAYS_READABLE, *order.readable, *locks],
            [*_ALWAYS_USABLE, *order.device_files],
        )
