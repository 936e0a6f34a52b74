"""`algorithms.py PLATFORM`: PyOpenCL's scan, sort and reduction. Prints a hash of each result."""

import hashlib
import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from pyopencl.algorithm import RadixSort
from pyopencl.scan import InclusiveScanKernel

[platform, *_] = [one for one in cl.get_platforms() if one.name.startswith(sys.argv[1])]
context = cl.Context(platform.get_devices()[:1])
queue = cl.CommandQueue(context)
host = np.random.default_rng(1).integers(0, 2**10, 100_000, dtype=np.int32)
keys = cla.to_device(queue, host)

scanned = InclusiveScanKernel(context, np.int32, "a+b", neutral="0")(keys.copy())
sort = RadixSort(context, "int *keys", key_expr="keys[i]", sort_arg_names=["keys"])
(ordered,), _ = sort(keys, key_bits=10)
for name, result, expected in [
    ("scan", scanned, np.cumsum(host)),
    ("sort", ordered, np.sort(host)),
    ("sum", cla.sum(keys), host.sum()),
    ("max", cla.max(keys * 3), host.max() * 3),
]:
    if not np.array_equal(result.get(), expected):
        sys.exit(f"{name} is wrong")
    print(name, hashlib.sha256(result.get().tobytes()).hexdigest())
