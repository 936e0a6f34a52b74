"""One start of an application: ROUTE SOURCE KERNEL ITEMS OPTIONS... Prints seconds and a hash.

The clock starts once the context exists, and stops when the first launch's result is back.
"""

import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pyopencl as cl

route, source, name, items, *options = sys.argv[1:]
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
data = np.random.RandomState(1).random_sample((max(int(items), 256), 8)).astype(np.float32)
buffer, table = (cl.Buffer(context, flags, hostbuf=data) for _ in range(2))
plain = Path(f"{source}.plain")

start = time.perf_counter()
if route == "clfarm":
    import clfarm

    program = clfarm.build(context, Path(source), options)
else:
    # Below PyOpenCL's own cache, which would defeat the driver's on some platforms.
    if route == "binary":
        built = cl._cl._Program(context, context.devices, [plain.read_bytes()])
    else:
        built = cl._cl._Program(context, Path(source).read_text())
    built._build(options=" ".join(options).encode(), devices=None)
    program = cl.Program(built)
if route == "save":
    plain.write_bytes(program.binaries[0])
arguments = {
    "render": (buffer, table),
    "bsort_all": (buffer, cl.LocalMemory(64 * 32)),
}

cl.Kernel(program, name)(queue, (int(items),), (64,), *arguments[name])
cl.enqueue_copy(queue, data, buffer)
seconds = time.perf_counter() - start
print(seconds, zlib.crc32(data.tobytes()))
