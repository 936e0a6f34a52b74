"""An application that builds through clfarm, launches kernel `k`, and prints what happened."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

import clfarm


def machine_code():
    """What the driver has in its cache. A launch that compiles adds to it."""
    pocl, mesa = Path(os.environ["POCL_CACHE_DIR"]), Path(os.environ["MESA_SHADER_CACHE_DIR"])
    nvidia = Path(os.environ["CUDA_CACHE_PATH"])
    return {*pocl.glob("*/*/*/*/*.so"), *mesa.glob("*/??/*"), *nvidia.glob("*/*/*")}


order = json.loads(sys.argv[1])
context = cl.Context(cl.get_platforms()[0].get_devices())
source = Path(order["source"])
given = source.read_text() if order.get("text") else source
program = clfarm.build(context, given, order["options"], lock=order.get("lock"))
if "again" in order:
    program = program.build(order["again"])
values, compiled = [], 0
for device in context.devices:
    queue = cl.CommandQueue(context, device)
    out = np.zeros(order.get("items", 1), np.int32)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(context, flags, hostbuf=out)
    kernel, before = cl.Kernel(program, "k"), machine_code()
    kernel(queue, out.shape, (order.get("local", 1),), buffer)
    cl.enqueue_copy(queue, out, buffer)
    values.append(int(out[0]))
    compiled += len(machine_code() - before)
lookups = [lookup._asdict() | lookup.details for lookup in clfarm.lookups()]
last = lookups[-1]
print(
    json.dumps(
        {**last, "value": values[0], "values": values, "compiled": compiled, "lookups": lookups}
    )
)
