"""One `clfarm run`, from starting the command to what is left to say about it."""

from __future__ import annotations

import contextlib
import mmap
import shutil
from collections.abc import Sequence
from pathlib import Path

from clfarm import settings
from clfarm.run import environment, process
from clfarm.run.service import Service
from clfarm.run.tally import Tally
from clfarm.text import count


def run_command(command: Sequence[str], record: Path | None, *, explain: bool) -> tuple[int, Tally]:
    """The status to end with, negative for a signal, and what happened."""
    required = settings.enabled("require_prebuilt")
    tally = Tally()
    recorder = None
    if record is not None:
        from clfarm.recording.folder import Recording
        from clfarm.run.recorder import Recorder

        recorder = Recorder(Recording(record), tally)
    with contextlib.closing(Service(tally, recorder)) as service:
        environ = environment.for_application(service.path, recording=bool(recorder))
        pid = process.start(command, environ)
        service.start()
        status = process.wait(pid)
    if recorder:
        recorder.finish()
    if required and tally.misses:
        # An application may catch the error and go on without OpenCL, which proves nothing.
        first = tally.misses[0]
        tally.errors.append(
            f"CLFARM_REQUIRE_PREBUILT is set, and {count(len(tally.misses), 'lookup')} missed;"
            f" the first is {first.name} on {first.device}: {first.reason}"
        )
    unseen = not tally.lookups and not tally.passed
    if unseen and (explain or required or _builds_programs(command[0])):
        tally.warnings.append(f"nothing was served: {_why_unseen()}")
    return status or int(bool(tally.errors)), tally


def _why_unseen() -> str:
    if environment.layer():
        return "the command built no OpenCL program, or its own OpenCL loader ignores layers"
    return (
        "the command built no program with PyOpenCL, and the layer for other applications is"
        " missing; install clfarm again where there is a C compiler"
    )


def _builds_programs(name: str) -> bool:
    with (
        contextlib.suppress(OSError, ValueError),
        open(shutil.which(name) or name, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as executable,
    ):
        # An executable's imports are named near its start.
        return executable.find(b"clBuildProgram\0", 0, 2**22) >= 0
    return False
