"""Render a picture with a kernel that is slow to compile, and say how long the start took.

python render.py [PICTURE.png] [--samples N]
"""

import argparse
import struct
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pyopencl as cl

import clfarm

WIDTH, HEIGHT = 480, 272
LOCAL_SIZE = (8, 8)


def png(pixels: np.ndarray) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Path-trace 24 generated materials.")
    parser.add_argument("picture", nargs="?", type=Path, default=Path("spheres.png"))
    parser.add_argument("--samples", type=int, default=8, help="paths per pixel")
    arguments = parser.parse_args()
    try:
        context = cl.create_some_context(interactive=False)
    except cl.Error:
        sys.exit('No OpenCL device here. To use the one that clfarm fetched: eval "$(clfarm env)"')
    queue = cl.CommandQueue(context)
    pixels = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, pixels.nbytes)

    start = time.perf_counter()
    # The only line that differs from a plain PyOpenCL program.
    program = clfarm.build(context, Path(__file__).with_name("trace.cl"), ["-D", "BOUNCES=4"])
    trace = cl.Kernel(program, "trace")
    # Drivers put off part of the compile until the first launch, so one tile counts as start-up.
    trace(queue, LOCAL_SIZE, LOCAL_SIZE, buffer, np.int32(1)).wait()
    ready = time.perf_counter()
    trace(queue, (WIDTH, HEIGHT), LOCAL_SIZE, buffer, np.int32(max(arguments.samples, 1)))
    cl.enqueue_copy(queue, pixels, buffer)
    arguments.picture.write_bytes(png(pixels))

    lookup = clfarm.lookups()[0]
    how = "from a prebuilt binary" if lookup.hit else f"from source ({lookup.reason})"
    print(f"{lookup.device}: ready in {ready - start:.3f} s, {how}")
    print(f"Rendered {arguments.picture} in {time.perf_counter() - ready:.1f} s")


if __name__ == "__main__":
    main()
