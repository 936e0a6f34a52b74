"""A compile and its finishing with nothing around them: SOURCE LOCAL_SIZE OPTIONS...

No warm-up, confinement, check or upload. A local size of 0 declares none.
"""

import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pyopencl as cl

from clfarm.devices.drivers import recognise
from clfarm_workers import drivers

source, local_size, *options = sys.argv[1:]
with tempfile.TemporaryDirectory() as caches:
    for variable in (name for driver in drivers.ALL for name in driver.cache_variables):
        os.environ[variable] = os.path.join(caches, variable)
        os.mkdir(os.environ[variable])
    for toolchain in drivers.ALL:
        toolchain.prepare_to_finish()
    device = cl.get_platforms()[0].get_devices()[0]
    context = cl.Context([device])
    program = cl.Program(cl._cl._Program(context, Path(source).read_text()))
    program._prg._build(options=" ".join(options).encode(), devices=None)
    kernels = {name: cl.Kernel(program, name) for name in program.kernel_names.split(";") if name}
    compiled = SimpleNamespace(
        program=program,
        device=device,
        context=context,
        options=" ".join(options).encode(),
        caches=Path(caches),
        kernels=kernels,
        sizes={name: [(int(local_size), 1, 1)] * (local_size != "0") for name in kernels},
        offset=(),
        unused=(),
        trials={},
        spare_cores=None,
        binary=lambda: bytes(program.binaries[0]),
    )
    binary = drivers.named(recognise(device.platform.name).name).finish(compiled)
os._exit(0 if binary.code else 1)
