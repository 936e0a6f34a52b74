"""timed_build.c in Python, with the same arguments and output. Importing clfarm is on the clock."""

import os
import sys
import time
from pathlib import Path

import pyopencl as cl

source, options, *folder = sys.argv[1:]
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
if folder:
    os.environ.update(CLFARM_PATH=folder[0], CLFARM_REQUIRE_PREBUILT="1")

start = time.perf_counter()
if folder:
    import clfarm

    program = clfarm.build(context, Path(source), options)
else:
    # Below PyOpenCL's own cache, which would defeat the driver's on some platforms.
    program = cl._cl._Program(context, Path(source).read_text())
    program._build(options=options.encode(), devices=None)
seconds = time.perf_counter() - start
print(seconds, program.get_info(cl.program_info.NUM_KERNELS))
