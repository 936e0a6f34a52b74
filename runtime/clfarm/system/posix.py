"""Linux, and as far as an application needs it, macOS."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import subprocess

IGNORES_CASE = False
HAS_SYMLINKS = True
HAS_DRIVES = False
ROOT = "/"
"""A pattern for how an absolute path begins, once its folders are joined by slashes."""
WORKING_FOLDER = "/proc/self/cwd/"
"""What makes a relative path absolute without naming the working folder. Empty if nothing does."""
TAKES_QUOTED_FOLDERS = False
"""Whether every driver reads `-I "a folder"`. PoCL 3.1 finds nothing there."""


def is_file_name(name: str) -> bool:
    """Whether a file can have just this name, which holds no slash."""
    return True


def resolve(folder: str) -> str:
    """A folder's absolute path, in which `..` leads where it does for a compiler."""
    return os.path.realpath(folder)


def as_long_path(folder: Path) -> Path:
    """An absolute path, in a form that may grow by the names in a folder of binaries."""
    return folder


def lock(path: str | Path, *, shared: bool, wait: bool, create: bool) -> int:
    import fcntl

    descriptor = os.open(path, os.O_RDWR | os.O_CREAT if create else os.O_RDONLY, 0o600)
    try:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def unlock(held: int) -> None:
    import fcntl

    # A process that was forked meanwhile shares the descriptor, and would keep the lock.
    fcntl.flock(held, fcntl.LOCK_UN)
    os.close(held)


def replace_file(new: str, path: str | Path) -> None:
    os.replace(new, path)


def is_in_use(error: OSError) -> bool:
    """Whether a file cannot be removed only because another process has it open."""
    return False


def machine() -> str:
    return os.uname().machine


def instruction_set(is_x86_instruction: Callable[[str], bool]) -> str:
    with (
        contextlib.suppress(OSError),
        open("/proc/cpuinfo", encoding="utf-8", errors="replace") as lines,
    ):
        for line in lines:
            title, _, flags = line.partition(":")
            if title.strip() == "flags":
                return " ".join(sorted(filter(is_x86_instruction, flags.split())))
            if title.strip() in ("Features", "isa"):
                return " ".join(sorted(flags.split()))
    import platform

    return platform.processor()


def registered_drivers(environ: Mapping[str, str]) -> list[str]:
    """The `.icd` files that a loader reads."""
    import importlib.util

    system = environ.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors"
    if vendors := environ.get("OCL_ICD_VENDORS"):
        if not os.path.isdir(vendors):
            beside = os.path.join(system, vendors)
            return [beside if os.path.isfile(beside) else vendors]
        folders = [vendors]
    else:
        folders = [system, f"{sys.prefix}/etc/OpenCL/vendors"]
        if (spec := importlib.util.find_spec("pyopencl")) and spec.origin:
            folders.append(f"{os.path.dirname(spec.origin)}/.libs")
    return [os.path.abspath(path) for one in folders for path in sorted(Path(one).glob("*.icd"))]


def crash_quietly() -> None:
    """Should a driver crash this process, it leaves no dump and opens no dialog."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def describe_death(status: int) -> str | None:
    """What killed a process, unless it exited by itself."""
    import signal

    return signal.strsignal(-status) if status < 0 else None


def allow_open_files(count: int) -> None:
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count if hard == resource.RLIM_INFINITY else min(hard, count)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def kill_session(process: subprocess.Popen[str]) -> None:
    """One that was started with `start_new_session`, and all that it has started."""
    import signal

    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
