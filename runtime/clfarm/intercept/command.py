"""One `clfarm run`, from starting the command to what is left to say about it."""

import contextlib
import mmap
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from clfarm import settings
from clfarm.errors import InputError
from clfarm.intercept import child_command, environment
from clfarm.intercept.socket_server import SocketServer
from clfarm.intercept.stats import Stats
from clfarm.text import count


class NoCommandError(InputError):
    """It exits with 126 or 127, as a shell does."""

    def __init__(self, name: str, error: OSError) -> None:
        super().__init__(f"cannot run {name}: {error.strerror}", "check the command after --")
        self.exit_status = 127 if isinstance(error, FileNotFoundError) else 126


def run_command(command: Sequence[str], record: Path | None, *, explain: bool) -> tuple[int, Stats]:
    """The status to end with, negative for a signal, and what happened."""
    required = settings.enabled("require_prebuilt")
    stats = Stats()
    recorder = None
    if record is not None:
        from clfarm.intercept.recorder import Recorder
        from clfarm.intercept.recording import Recording

        recorder = Recorder(Recording(record), stats)
    if fetches := settings.enabled("url"):
        from clfarm.binaries.fetch import named_remotes

        named_remotes.application = _application_name(command)
    with contextlib.closing(SocketServer(stats, recorder, fetches=fetches)) as server:
        environ = environment.for_application(server.path, launches=explain or required or fetches)
        try:
            wait = child_command.start(command, environ)
        except OSError as error:
            raise NoCommandError(command[0], error) from error
        server.start()
        status = wait()
    if recorder:
        recorder.finish()
    if required:
        # An application may catch the error and go on without OpenCL, which proves nothing.
        stats.errors += (f"CLFARM_REQUIRE_PREBUILT is set, and {one}" for one in _compiles(stats))
    (stats.errors if required else stats.warnings).extend(stats.faults)
    if not (stats.lookups or stats.passed or stats.faults):
        said = f"nothing was served: {_why_unseen(stats)}"
        if required:
            stats.errors.append(f"CLFARM_REQUIRE_PREBUILT is set, and {said}")
        # A start from the application's own cache is the usual one, and no cause for a warning.
        elif explain or (not stats.own_binaries and _builds_programs(command[0])):
            stats.warnings.append(said)
    return status or int(bool(stats.errors)), stats


def _application_name(command: Sequence[str]) -> str:
    """A script says more than its interpreter does."""
    return Path(next((word for word in command[1:2] if word.endswith(".py")), command[0])).name


def _compiles(stats: Stats) -> Iterator[str]:
    misses = [f"{one.name} on {one.device}: {one.reason}" for one in stats.misses]
    for found, noun, verb in (
        (misses, "lookup", "missed"),
        (stats.passed_through if stats.lookups else stats.passed, "build", "passed through"),
        (stats.unfinished, "program", "still compiled"),
    ):
        if found:
            yield f"{count(len(found), noun)} {verb}; the first is {found[0]}"


def _why_unseen(stats: Stats) -> str:
    if stats.own_binaries:
        return (
            f"the application loaded {count(len(stats.own_binaries), 'program')} from its own cache"
            " of binaries, and built none; empty that cache or switch it off"
        )
    if stats.loaded_opencl:
        return "the command loaded OpenCL, but built no program; check that it finds its device"
    if environment.layer():
        return (
            "the command did not load OpenCL, or did so without the variables that clfarm run sets"
        )
    if not environment.LAYER_CAN_RUN:
        return (
            "the command built no program with PyOpenCL; on Windows, other applications must use"
            " the C library"
        )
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
