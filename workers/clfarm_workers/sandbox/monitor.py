"""Running one child, and holding its whole process tree to the order's limits."""

import contextlib
import os
import re
import select
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from clfarm_workers.sandbox import process_tree
from clfarm_workers.sandbox.messages import ExitStatus, Order

_POLL_SECONDS = 0.1
# Listing a tree reads every process of the machine.
_LIST_SECONDS = 0.5
_DONE = b"."
_FINISHED = ExitStatus("exit", 0)


def run(worker: socket.socket, carry_out: Callable[[Order], None]) -> None:
    with worker.makefile("rb") as lines:
        line = lines.readline()
    if not line.endswith(b"\n"):
        return
    order = msgspec.json.decode(line, type=Order)
    process_tree.adopt_orphans()
    # The child holds the other end until it is done or dies, which wakes us at once.
    died, alive = os.pipe()
    monitor = os.getpid()
    if (child := os.fork()) == 0:
        try:
            worker.close()
            os.setpgid(0, 0)
            process_tree.end_with(monitor, signal.SIGKILL)
            carry_out(order)
            os.write(alive, _DONE)
        finally:
            # Drivers can hang or crash as they unload, and there is nothing left to save.
            os._exit(1)
    os.close(alive)
    try:
        # Should we be killed, the worker ends the child's process group itself.
        worker.sendall(b"%d\n" % child)
        ended = _watch(order, child, died, worker)
        if ended == _FINISHED:
            # NVIDIA's driver takes long to let a process go, and the worker need not wait for it.
            _kill(child)
        else:
            _kill_and_wait(child)
        if ended:
            worker.sendall(msgspec.json.encode(ended))
            worker.close()
    finally:
        _kill_and_wait(child)


def _watch(order: Order, child: int, died: int, worker: socket.socket) -> ExitStatus | None:
    """How the child ended, or None if the worker hung up."""
    start, kills = time.monotonic(), _kernel_kills()
    tree, listed = [child], start
    while True:
        ready = select.select([worker.fileno(), died], [], [], _POLL_SECONDS)[0]
        if worker.fileno() in ready:
            return None
        if ready and os.read(died, 1) == _DONE:
            return _FINISHED
        pid, status = os.waitpid(child, os.WNOHANG)
        if pid:
            code = os.waitstatus_to_exitcode(status)
            starved = code == -signal.SIGKILL and (kills is None or _kernel_kills() != kills)
            return ExitStatus("memory" if starved else "exit", code)
        if ready:
            time.sleep(0.001)
        if time.monotonic() - listed > _LIST_SECONDS:
            tree, listed = process_tree.descendants(os.getpid()), time.monotonic()
        if sum(map(_resident, tree)) > order.memory:
            return ExitStatus("memory", -signal.SIGKILL)
        if order.is_overdue(time.monotonic() - start):
            return ExitStatus("timeout", -signal.SIGKILL)


def _resident(pid: int) -> int:
    """With what is swapped out, less what is mapped from files, which the kernel can drop.

    psutil would walk all of the process's pages to count its swap.
    """
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return 0
    sizes = re.findall(rb"(?m)^(?:RssAnon|RssShmem|VmSwap):\s*(\d+) kB", status)
    # gVisor reports only the total.
    return 1024 * sum(map(int, sizes or re.findall(rb"(?m)^VmRSS:\s*(\d+) kB", status)))


def _kernel_kills() -> int | None:
    """How many processes the kernel has killed for want of memory, if it says."""
    with contextlib.suppress(OSError):
        if found := re.search(rb"(?m)^oom_kill (\d+)", Path("/proc/vmstat").read_bytes()):
            return int(found[1])
    return None


def _kill(child: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    for pid in process_tree.descendants(os.getpid()):
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def _kill_and_wait(child: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            _kill(child)
            os.wait()
