"""How much this machine can build at once."""

import contextlib
from pathlib import Path

import psutil

from clfarm_workers.sandbox.native import system

_BYTES_PER_JOB = 2 * 2**30


def memory() -> int:
    """Physical memory, or a container's share of it."""
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def default_jobs() -> int:
    return max(1, min(system.cores(), memory() // _BYTES_PER_JOB))


def default_memory_limit() -> int:
    """For one build. Should several reach it at once, the kernel kills a child, not the worker."""
    return memory() * 3 // 4
