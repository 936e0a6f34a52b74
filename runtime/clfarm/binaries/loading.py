"""Handing checked binaries to their driver."""

import os
from collections.abc import Sequence

import pyopencl as cl

from clfarm import pyopencl_private
from clfarm.binaries.binary import Binary
from clfarm.devices.drivers import Driver


def load(
    context: cl.Context,
    devices: Sequence[cl.Device],
    binaries: Sequence[Binary],
    driver: Driver,
    options: Sequence[str] = (),
) -> cl.Program:
    """`options` are those that the program was built with."""
    for binary in binaries:
        if binary.extras:
            driver.prepare(binary.extras, os.environ)
    program = cl.Program(context, list(devices), [binary.code for binary in binaries])
    pyopencl_private.build(program, driver.load_options(options), devices)
    return program
