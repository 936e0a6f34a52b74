"""Programs that hurt a real compiler, and the means to reach a worker's processes."""

import contextlib
import json
import os
import signal
from pathlib import Path

from clfarm_workers.sandbox.process_tree import descendants
from tests.support.farm import eventually
from tests.support.kernels import writes

SHORT_LEASE = {"CLFARM_LEASE_SECONDS": "3"}


def slow(doublings=20):
    """A valid program that keeps the preprocessor busy, by default for about half a second."""
    macros = "".join(f"#define A{n + 1} A{n}+A{n}\n" for n in range(doublings))
    return writes(1, f"#define A0 1\n{macros}#if A{doublings}\n#endif\n")


def hanging():
    # An optimised Clang makes a loop of this recursion.
    return writes(1, "#pragma clang __debug overflow_stack\n")


def greedy():
    return writes(1, f"#define D(x) x x x x x x x x\n{'D(' * 10};{')' * 10}\n")


def segfaulting():
    return writes("!" * 400_000 + "1")


def about(pid, name):
    """One of a process's files under /proc; empty once it has ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes().decode(errors="replace")
    except OSError:
        return ""


def alive(pid):
    return about(pid, "stat").rpartition(")")[2][1:2] not in ("", "Z")


def parent(pid):
    return int(about(pid, "stat").rpartition(")")[2].split()[1])


def compilers(worker):
    """The worker's build children, and whatever they have started."""
    found = []
    for pid in descendants(worker.pid):
        with contextlib.suppress(OSError):
            if "/build-" in os.readlink(f"/proc/{pid}/cwd"):
                found.append(pid)
    return found


def pause_compiler(worker):
    """Make the next build last as long as the test likes, at no cost. Returns what ends that."""
    pid = eventually(lambda: compilers(worker))[0]
    os.kill(pid, signal.SIGSTOP)

    def resume():
        os.kill(pid, signal.SIGCONT)

    resume.pid = pid
    return resume


def builds_of(submit, status=0):
    """What a background `clfarm submit --json` printed, once it has ended."""
    printed, notes = submit.communicate(timeout=200)
    assert submit.returncode == status, notes
    return json.loads(printed)["builds"]
