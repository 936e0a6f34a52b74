"""Ties between processes, so that none outlives the one that it works for."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36

# A kernel can be built without these files.
_KERNEL_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")

_libc = ctypes.CDLL(None)


def end_with(parent: int, number: signal.Signals) -> None:
    """Get this signal when the parent dies, also if it has died already."""
    _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))
    if os.getppid() != parent:
        os.kill(os.getpid(), number)


def adopt_orphans() -> None:
    """Keep every descendant in this process's tree, whoever of them exits."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def descendants(pid: int) -> list[int]:
    children = _listed_children if _KERNEL_LISTS_CHILDREN else _searched_children
    found = children(pid)
    for parent in found:
        found += children(parent)
    return found


def _listed_children(pid: int) -> list[int]:
    found: list[int] = []
    for thread in _names(f"/proc/{pid}/task"):
        found += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
    return found


def _searched_children(pid: int) -> list[int]:
    def parent(name: str) -> list[bytes]:
        return _read(f"/proc/{name}/stat").rpartition(b")")[2].split()[1:2]

    return [int(n) for n in _names("/proc") if n.isdecimal() and parent(n) == [b"%d" % pid]]


# A process or a thread may end at any moment, which must not hide its siblings.
def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
