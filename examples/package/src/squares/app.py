"""Prints eight squares. With --install, only fetches this machine's binaries.

With --system too, they go into the package's own folder, where every user's run finds them.
--all-devices takes those of every device, for an image that is built where there is no GPU.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

import clfarm

PACKAGE = Path(__file__).parent
LOCK = PACKAGE / "clfarm.lock"
BINARIES = PACKAGE / "binaries"


def fetch(*, system: bool = False, all_devices: bool = False) -> bool:
    """A failure costs only time: clfarm.build then compiles from source."""
    try:
        clfarm.install(LOCK, dest=BINARIES if system else None, all_devices=all_devices)
    except clfarm.ClfarmError as error:
        print(f"squares: no prebuilt kernels: {error}", file=sys.stderr)
        return False
    return True


def main() -> None:
    if "--install" in (flags := sys.argv[1:]):
        sys.exit(not fetch(system="--system" in flags, all_devices="--all-devices" in flags))
    context = cl.create_some_context(interactive=False)
    if BINARIES.is_dir():
        folders = filter(None, (os.environ.get("CLFARM_PATH"), str(BINARIES)))
        os.environ["CLFARM_PATH"] = os.pathsep.join(folders)
    # A wheel has no install hook, so a binary that is not installed is fetched here.
    program = clfarm.build(context, PACKAGE / "squares.cl", lock=LOCK if LOCK.exists() else None)
    queue, out = cl.CommandQueue(context), np.empty(8, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, out.nbytes)
    cl.Kernel(program, "squares")(queue, out.shape, (8,), buffer)
    cl.enqueue_copy(queue, out, buffer)
    print(*out)
