"""Builds a program, launches its kernel `k`, and prints the result.

It stands for an application that has shipped, so it uses only the first release's API.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

parser = argparse.ArgumentParser()
parser.add_argument("--lock", help="install this release first")
parser.add_argument("--clfarm-from", nargs="*", default=[], help="folders to import clfarm from")
parser.add_argument("--unmodified", type=int, metavar="VALUE", help="use PyOpenCL alone")
parser.add_argument("--enable", action="store_true", help="call clfarm.enable() first")
arguments = parser.parse_args()
sys.path[:0] = arguments.clfarm_from
unmodified, printed = arguments.unmodified is not None, {}

if arguments.enable or not unmodified:
    import clfarm
if arguments.enable:
    clfarm.enable()
if arguments.lock:
    (installation,) = clfarm.install(arguments.lock, require=True)
    printed["installed"] = installation.installed

context = cl.Context(cl.get_platforms()[0].get_devices())
if unmodified:
    with contextlib.suppress(cl.RuntimeError):
        cl.Program(context, "kernel void probe() { no_such_extension(); }").build()
    source = "kernel void k(global int *o) { o[0] = VALUE; }"
    program = cl.Program(context, source).build([f"-DVALUE={arguments.unmodified}"])
else:
    program = clfarm.build(context, Path("k.cl"), ["-I", "inc", "-D", "FACTOR=6"])

queue, out = cl.CommandQueue(context), np.zeros(2, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=out)
cl.Kernel(program, "k")(queue, (1,), (1,), buffer)
cl.enqueue_copy(queue, out, buffer)

printed["value"] = int(out[0])
if arguments.enable or not unmodified:
    printed |= {"hits": [lookup.hit for lookup in clfarm.lookups()], "clfarm": clfarm.__file__}
print(json.dumps(printed))
