"""Handing checked binaries to their driver, and reading what a built program says of itself."""

import contextlib
from collections.abc import Sequence

import pyopencl as cl

from clfarm import pyopencl_private
from clfarm.binaries.binary import Binary, prepare
from clfarm.binaries.kernel_interface import ArgumentInfo, KernelInfo
from clfarm.devices.drivers import Driver

_INFO = cl.kernel_arg_info
_QUERIES = (
    *(_INFO.ADDRESS_QUALIFIER, _INFO.ACCESS_QUALIFIER),
    *(_INFO.TYPE_NAME, _INFO.TYPE_QUALIFIER, _INFO.NAME),
)


def load(
    context: cl.Context,
    devices: Sequence[cl.Device],
    binaries: Sequence[Binary],
    driver: Driver,
    options: bytes = b"",
) -> cl.Program:
    """`options` are those that it was built with, since some of them act only at a launch."""
    program = cl.Program(context, list(devices), prepare(binaries, driver))
    pyopencl_private.build(program, options, devices)
    return program


def kernel_names(program: cl.Program) -> list[str]:
    # For a program that has none, PyOpenCL's own listing fails, as do Intel's names (CPU, 2026.2).
    return list(filter(None, program.kernel_names.split(";"))) if program.num_kernels else []


def read_interface(program: cl.Program) -> tuple[KernelInfo, ...]:
    return tuple(_kernel_info(name, cl.Kernel(program, name)) for name in kernel_names(program))


def _kernel_info(name: str, kernel: cl.Kernel) -> KernelInfo:
    attributes, arguments = "", []
    with contextlib.suppress(cl.Error, UnicodeError):
        attributes = kernel.attributes
    with contextlib.suppress(cl.Error, UnicodeError):
        arguments = [
            ArgumentInfo._make(kernel.get_arg_info(index, query) for query in _QUERIES)
            for index in range(kernel.num_args)
        ]
    return KernelInfo(name, attributes, tuple(arguments))
