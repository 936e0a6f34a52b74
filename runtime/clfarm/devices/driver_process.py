"""Running a function that loads drivers in a process of its own, on any system."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from clfarm.system import host

# Drivers print to stdout too.
_MARK = "clfarm-message "
# An application may have put clfarm on its path by hand.
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from {module} import main;"
    f" from {__name__} import serve; serve(main)"
)
_LAST = "ended"


class ChildOutput(NamedTuple):
    messages: list[Any]
    printed: str
    """All of its stdout."""
    problem: str | None
    """Why it did not get to its end."""
    timed_out: bool = False


def has_interpreter() -> bool:
    """Not in a frozen application, nor in a program that embeds Python."""
    frozen = getattr(sys, "frozen", False) or "__compiled__" in globals()
    return not frozen and Path(sys.executable or "").name.lower().startswith(("python", "pypy"))


def run_main(
    module: str, environ: Mapping[str, str], timeout: float, order: object = None
) -> ChildOutput:
    """Call a module's `main(order)` in a child that sees the drivers of this environment."""
    # The environment may be that of an application under `clfarm run`, with another Python.
    ours = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    kept = {n: v for n, v in environ.items() if n and not n.startswith(("PYTHON", "CLFARM_RUN_"))}
    command = [sys.executable, "-c", _START.format(module=module), json.dumps([timeout, order])]
    # With pipes, a process that the driver has started could keep us waiting.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            status = subprocess.run(
                [*command, *(os.path.abspath(path) for path in sys.path if isinstance(path, str))],
                env=kept | ours | {"OPENBLAS_NUM_THREADS": "1", "PYOPENCL_NO_CACHE": "1"},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                timeout=timeout,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            ).returncode
        except subprocess.TimeoutExpired:
            status = None
        stdout.seek(0), stderr.seek(0)
        printed, complaints = (file.read().decode(errors="replace") for file in (stdout, stderr))
    lines = printed.split("\n")[:-1]
    messages = [json.loads(line[len(_MARK) :]) for line in lines if line.startswith(_MARK)]
    if messages[-1:] == [_LAST]:
        return ChildOutput(messages[:-1], printed, None)
    if status is None:
        return ChildOutput(
            messages, printed, f"there was no answer in {timeout:g} s", timed_out=True
        )
    ending = f"died of signal {-status}" if status < 0 else f"exited with status {status}"
    last_line = complaints.strip().splitlines()[-1:]
    return ChildOutput(messages, printed, ": ".join([f"the process {ending}", *last_line]))


def tell(message: object) -> None:
    print(f"\n{_MARK}{json.dumps(message)}", flush=True)


def serve(main: Callable[[Any], None]) -> NoReturn:
    import faulthandler

    timeout, order = json.loads(sys.argv[1])
    # So that a child which hangs ends even if its parent has been killed.
    faulthandler.dump_traceback_later(2 * timeout, exit=True)
    host.crash_quietly()
    main(order)
    tell(_LAST)
    # Unloading a driver takes time, and is one more chance to crash.
    os._exit(0)
