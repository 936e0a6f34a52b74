"""The build log that applications get: the driver's own, with nothing of the worker in it.

Files keep the names `clfarm-file-N.h` and `/clfarm_folder_N`, which `build_logs.for_application`
turns into those of the application's machine.
"""

import os
import re
from pathlib import Path

from clfarm.devices.build_logs import without_layout
from clfarm.programs.paths import ALIAS, slashed
from clfarm_farm.builds.build import MOST_APPLICATION_LOG_BYTES
from clfarm_workers.drivers import Toolchain

_CUT = b"\n[the rest of the log is left out]\n"
_SCRATCH = "/clfarm-scratch"
_WORKERS = rf"(?:{_SCRATCH}|/proc/self/cwd)"
_REMOVED = (
    # Intel's CPU runtime repeats the options, and a layout adds to them.
    rf" ?-I{_WORKERS}(?:/(?!{ALIAS})[\w.-]+)*(?!\S)",
    rf"{_WORKERS}[\w/.]*?(?=/{ALIAS})",
    # Without links, a folder goes by its parents too.
    rf"(?:/{ALIAS}\d+)+(?=/{ALIAS})",
    rf"{_WORKERS}[\w/.-]*/(?=clfarm-file-)",
)


def clean(log: bytes, scratch: Path, driver: Toolchain, options: bytes) -> str:
    """`options` are the program's own, and `scratch` holds all of the build's folders."""
    # The folder's own name may hold anything, such as a space.
    for spelled in (bytes(scratch), os.fsencode(scratch.as_posix())):
        log = log.replace(spelled, _SCRATCH.encode())
    text = re.sub(
        rf"{_SCRATCH}[^\s:]*", lambda path: slashed(path[0]), log.decode(errors="replace")
    )
    text = driver.log_for_applications(text, options)
    for pattern in _REMOVED:
        text = re.sub(pattern, "", text)
    data = without_layout(text).replace(_SCRATCH, "").encode()
    if len(data) > MOST_APPLICATION_LOG_BYTES:
        data = data[: MOST_APPLICATION_LOG_BYTES - len(_CUT)] + _CUT
    return data.decode(errors="ignore")
