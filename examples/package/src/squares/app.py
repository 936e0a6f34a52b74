"""Prints eight squares. With --install, only fetches the binaries."""

import contextlib
import hashlib
import os
import sys
from pathlib import Path

import numpy as np
import platformdirs
import pyopencl as cl

import clfarm

PACKAGE = Path(__file__).parent
LOCK = PACKAGE / "clfarm.lock"


def fetch() -> bool:
    """A failure costs only time: clfarm.build then compiles from source."""
    try:
        clfarm.install(LOCK)
    except clfarm.ClfarmError as error:
        print(f"squares: no prebuilt kernels: {error}", file=sys.stderr)
        return False
    return True


def fetch_once(device: cl.Device) -> None:
    """A wheel has no install hook, so this runs at the first start of each release and driver."""
    seen = LOCK.read_bytes() + f"{device.name} {device.driver_version}".encode()
    stamp = platformdirs.user_cache_path("squares") / hashlib.sha256(seen).hexdigest()
    if not stamp.exists() and fetch():
        with contextlib.suppress(OSError):
            stamp.parent.mkdir(parents=True, exist_ok=True)
            stamp.touch()


def main() -> None:
    if sys.argv[1:] == ["--install"]:
        sys.exit(not fetch())
    context = cl.create_some_context(interactive=False)
    if (PACKAGE / "binaries").is_dir():
        os.environ.setdefault("CLFARM_PATH", str(PACKAGE / "binaries"))
    elif LOCK.exists():
        fetch_once(context.devices[0])
    program = clfarm.build(context, PACKAGE / "squares.cl")
    queue, out = cl.CommandQueue(context), np.empty(8, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, out.nbytes)
    cl.Kernel(program, "squares")(queue, out.shape, (8,), buffer)
    cl.enqueue_copy(queue, out, buffer)
    print(*out)
