"""The command of `clfarm run` on Windows, where a console tells all its processes of Ctrl-C."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

assert sys.platform == "win32"

from clfarm.system.job_object import JobObject  # noqa: E402


def start(command: Sequence[str], environ: Mapping[str, str]) -> Callable[[], int]:
    """The result waits for it. It ends with this process, but what it has started lives on."""
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: None)
    # Windows itself would add only .exe, and would look beside this Python before PATH.
    program = shutil.which(command[0]) or command[0]
    job = JobObject(whole_tree=False)
    return job.start([program, *command[1:]], env=environ, close_fds=False).wait


def end_as(status: int) -> NoReturn:
    # A status has 32 bits, and Python takes it as a signed number.
    os._exit(status - 2**32 if status >= 2**31 else status)
