"""Running one child, and holding its whole process tree to the order's limits."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import time

import msgspec

from clfarm_workers import lineage
from clfarm_workers.child import tasks
from clfarm_workers.child.order import TRIALS_BEGAN, Ending, Order

_POLL_SECONDS = 0.1
_PAGE = os.sysconf("SC_PAGE_SIZE")


def keep(worker: socket.socket) -> None:
    with worker.makefile("rb") as lines:
        line = lines.readline()
    if not line.endswith(b"\n"):
        return
    order = msgspec.json.decode(line, type=Order)
    lineage.adopt_orphans()
    # The child holds the other end until it dies, which wakes us at once.
    died, alive = os.pipe()
    keeper = os.getpid()
    if (child := os.fork()) == 0:
        try:
            worker.close()
            os.setpgid(0, 0)
            lineage.end_with(keeper, signal.SIGKILL)
            tasks.run(order)
        finally:
            os._exit(1)
    os.close(alive)
    try:
        ending = _watch(order, child, died, worker)
    finally:
        _kill_all(child)
    if ending:
        worker.sendall(msgspec.json.encode(ending))


def _watch(order: Order, child: int, died: int, worker: socket.socket) -> Ending | None:
    """How the child ended, or None if the worker hung up."""
    start = time.monotonic()
    while True:
        ready = select.select([worker.fileno(), died], [], [], _POLL_SECONDS)[0]
        if worker.fileno() in ready:
            return None
        pid, status = os.waitpid(child, os.WNOHANG)
        if pid:
            code = os.waitstatus_to_exitcode(status)
            # We did not send it, so it came from the kernel's out-of-memory killer.
            return Ending("memory" if code == -signal.SIGKILL else "exit", code)
        if ready:
            time.sleep(0.001)
        if sum(map(_resident, {child, *lineage.descendants(os.getpid())})) > order.memory:
            return Ending("memory", -signal.SIGKILL)
        over = time.monotonic() - start - order.timeout
        if over > order.trial_timeout or (
            over > 0 and not os.path.exists(f"{order.folder}/{TRIALS_BEGAN}")
        ):
            return Ending("timeout", -signal.SIGKILL)


def _resident(pid: int) -> int:
    """Less what is mapped from files, which the tree shares and the kernel can drop."""
    try:
        with open(f"/proc/{pid}/statm", "rb") as file:
            _, resident, shared, *_ = map(int, file.read().split())
    except (OSError, ValueError):
        return 0
    return (resident - shared) * _PAGE


def _kill_all(child: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            for pid in lineage.descendants(os.getpid()):
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()
