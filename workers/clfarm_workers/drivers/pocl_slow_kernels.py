"""Leaving out a kernel that a recorded application never launches, if PoCL takes too long over it.

Asked for a binary, PoCL first compiles every kernel that its cache lacks, and one of pyFAI's had
not ended after 12 minutes. So PoCL is shown an empty kernel of that name, which is then kept out
of the binary. Such a binary keeps its bitcode, and compiles whatever launch it has no code for.
"""

import os
import select
import signal
import time
from collections.abc import Callable
from pathlib import Path

from clfarm_workers.drivers.plain import Compiled

_POLL_SECONDS = 0.5


def compile_generic(
    compiled: Compiled, cache: Path, version: str, start: Callable[[], int]
) -> list[Path]:
    """Return the files of the empty kernels. `start` forks a process that compiles what is left."""
    program = _latest_program(cache)
    order = compiled.program.kernel_names.split(";")
    files = {name: program / name / version / f"{name}.so" for name in order}
    empty = []
    while slow := _first_slow(start(), files, compiled):
        _pretend_compiled(compiled, cache, files[slow])
        empty.append(files[slow])
    return empty


def keep_out(empty: list[Path]) -> None:
    """PoCL wants each path to exist and to load, and packs only regular files (3.1 and 7.1).

    A library that is loaded already is found by its path, without another look at the disk.
    """
    import ctypes

    for library in empty:
        ctypes.CDLL(str(library))
        library.unlink()
        library.mkdir()


def _first_slow(pid: int, files: dict[str, Path], compiled: Compiled) -> str | None:
    """PoCL takes the kernels in order. If the process fails, the next compile shows why."""
    ended, current, since = os.pidfd_open(pid), None, time.monotonic()
    try:
        while not select.select([ended], [], [], _POLL_SECONDS)[0]:
            lacking = next((name for name, file in files.items() if not file.exists()), None)
            if lacking != current:
                current, since = lacking, time.monotonic()
            if current in compiled.unused and time.monotonic() - since > compiled.patience:
                os.kill(pid, signal.SIGKILL)
                return current
        return None
    finally:
        os.close(ended)
        os.waitpid(pid, 0)


def _pretend_compiled(compiled: Compiled, cache: Path, file: Path) -> None:
    from clfarm import pyopencl_private

    empty = pyopencl_private.from_source(compiled.context, f"kernel void {file.stem}() {{}}\n")
    pyopencl_private.build(empty, b"", [compiled.device])
    _ = empty.binaries
    file.parent.mkdir(parents=True, exist_ok=True)
    _latest_program(cache).joinpath(*file.parts[-3:]).replace(file)


def _latest_program(cache: Path) -> Path:
    return max(cache.glob("*/*/program.bc"), key=lambda path: path.stat().st_mtime_ns).parent
