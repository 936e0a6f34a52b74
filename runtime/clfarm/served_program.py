"""A PyOpenCL program made from binaries, which answers queries as its source build would.

The hook imports this module, so it keeps to Python 3.8.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import pyopencl

from . import pyopencl_private as private

cl: Any = pyopencl
# On the `pyopencl` module, since this package can be loaded under two names: the kernels of each
# served program, by its handle. A kernel may outlive every Python object of its program.
_KERNELS = "_clfarm_kernels"
# Likewise, the binaries of each program that was loaded as generic code. Only such a program has
# this option, which tells it from a later one at the same address.
_BINARIES, _GENERIC = "_clfarm_binaries", "-DCLFARM_GENERIC_CODE"
_RECOMPILED = "[-Wrecompiled-from-ir]"


class RecompiledError(pyopencl.Error):
    """Intel's driver has compiled a binary's SPIR-V, which was made with another chip's macros."""

    def __str__(self) -> str:
        return f"it is for another chip {_RECOMPILED}"


class SourceBuild:
    """What a build from source would say of itself. There is a log for each device."""

    def __init__(
        self,
        source: str,
        options: bytes,
        logs: Sequence[str],
        interface: Sequence[Any],
        binary_type: int = cl.program_binary_type.EXECUTABLE,
    ) -> None:
        self.source, self.options, self.logs = source, options, logs
        self.interface, self.binary_type = interface, binary_type


def serve(
    context: pyopencl.Context,
    devices: Sequence[pyopencl.Device],
    codes: Sequence[bytes],
    generic_codes: Sequence[bytes],
    built: SourceBuild,
) -> pyopencl.Program:
    """Each of `generic_codes` that is not empty is loaded in place of its code."""
    loaded = [generic or code for code, generic in zip(codes, generic_codes)]  # noqa: B905
    served = _served_type()(context, list(devices), loaded)
    served.built, served.codes = built, list(codes)
    served.logs = dict(zip(devices, built.logs))  # noqa: B905
    program = pyopencl.Program(served)
    if built.binary_type == cl.program_binary_type.EXECUTABLE:
        # Some options act only at a launch, such as PoCL's -cl-denorms-are-zero.
        mark = f"{_GENERIC} ".encode() if any(generic_codes) else b""
        private.build(program, mark + built.options, devices)
        if any(_was_recompiled(served, device) for device in devices):
            raise RecompiledError
    if any(generic_codes):
        if not hasattr(cl, _BINARIES):
            setattr(cl, _BINARIES, {})
            _wrap_binary_queries()
        getattr(cl, _BINARIES)[served.int_ptr] = served.codes
    if not hasattr(cl, _KERNELS):
        setattr(cl, _KERNELS, {})
        _wrap_kernel_queries()
    getattr(cl, _KERNELS)[served.int_ptr] = {kernel[0]: kernel for kernel in built.interface}
    return program


def exchange(program: pyopencl.Program, served: pyopencl.Program) -> None:
    """From now on `program` is the served one. It keeps its hash, as it may be a key already."""
    if (earlier := private.inner(program)) is not None:
        private.inner(served).earlier_hash = hash(earlier)
    private.adopt(program, served)


def forget(program: pyopencl.Program) -> None:
    """A new program may have the address of a served one that is gone."""
    getattr(cl, _KERNELS, {}).pop(private.handle_of(program), None)


def is_link(program: pyopencl.Program) -> bool:
    """Whether it is a served link with kernels, which drivers cannot build again."""
    built = getattr(private.inner(program), "built", None)
    executable = cl.program_binary_type.EXECUTABLE
    return built is not None and not built.source and built.binary_type == executable


def with_source(program: pyopencl.Program) -> pyopencl.Program:
    """For use as a header. The driver has no source for a served program."""
    origin = hasattr(private.inner(program), "built") and private.source_of(program)
    return private.from_source(*origin) if origin else program


def warn_of_log(program: pyopencl.Program) -> None:
    """As PyOpenCL does after a build from source."""
    served = private.inner(program)
    if served.built.source and served.built.binary_type == cl.program_binary_type.EXECUTABLE:
        for device, log in served.logs.items():
            if log.strip():
                cl.compiler_output(f"Build on {device} succeeded, but said:\n\n{log}")


def unserve(program: pyopencl.Program, devices: Sequence[pyopencl.Device]) -> None:
    """Return a served program to its source, built for any device that is not among these.

    Drivers abort or keep the old code when a binary is built again.
    """
    served = private.inner(program)
    if hasattr(served, "built") and (origin := private.source_of(program)):
        private.adopt(program, private.from_source(*origin))
        others = [device for device in served.logs if device not in devices]
        if others and served.built.binary_type == cl.program_binary_type.EXECUTABLE:
            private.build_with_log(program, served.built.options, others)


def _was_recompiled(served: Any, device: pyopencl.Device) -> bool:
    if not (device.type & cl.device_type.GPU and device.platform.name.startswith("Intel")):
        return False
    # A served program would answer with the log of its source build.
    log = private.inner_type().get_build_info(served, device, cl.program_build_info.LOG)
    return _RECOMPILED in log


@functools.lru_cache(None)
def _served_type() -> Any:
    info, build_info = cl.program_info, cl.program_build_info

    class Served(private.inner_type()):  # type: ignore[misc]
        earlier_hash = 0

        def __hash__(self) -> int:
            return self.earlier_hash or super().__hash__()

        def get_info(self, param: int) -> Any:
            if param == info.SOURCE:
                return self.built.source
            # PoCL would first compile every kernel that its binary leaves out.
            if param == info.BINARIES:
                return list(self.codes)
            if param == info.BINARY_SIZES:
                return [len(code) for code in self.codes]
            if param == info.KERNEL_NAMES and self.built.interface:
                return ";".join(kernel[0] for kernel in self.built.interface)
            return super().get_info(param)

        def get_build_info(self, device: Any, param: int) -> Any:
            answers = {
                build_info.OPTIONS: self.built.options.decode(errors="replace"),
                build_info.LOG: self.logs.get(device),
                build_info.STATUS: 0,
                build_info.BINARY_TYPE: self.built.binary_type,
            }
            if device in self.logs and param in answers:
                return answers[param]
            return super().get_build_info(device, param)

        def all_kernels(self) -> Any:
            order = {kernel[0]: place for place, kernel in enumerate(self.built.interface)}
            return sorted(super().all_kernels(), key=lambda one: order.get(one.function_name, 0))

    return Served


def _wrap_binary_queries() -> None:
    """`kernel.program` and `from_int_ptr` go round a served program, and PoCL would abort."""
    inner, info = private.inner_type(), cl.program_info
    get_info = inner.get_info

    def guarded(program: Any, param: int) -> Any:
        if param in (info.BINARIES, info.BINARY_SIZES):
            codes = getattr(cl, _BINARIES).get(program.int_ptr)
            device = get_info(program, info.DEVICES)[0]
            if codes and _GENERIC in program.get_build_info(device, cl.program_build_info.OPTIONS):
                return list(codes if param == info.BINARIES else map(len, codes))
        return get_info(program, param)

    inner.get_info = guarded


def _wrap_kernel_queries() -> None:
    """Where the driver has no answer from a binary, give the one that it gave from source."""
    get_info, get_arg_info = cl.Kernel.get_info, cl.Kernel.get_arg_info

    def described(kernel: Any) -> Any:
        kernels = getattr(cl, _KERNELS).get(private.program_handle_of(kernel), {})
        return kernels.get(kernel.function_name, ("", "", ()))

    def info(kernel: Any, param: int) -> Any:
        if param == cl.kernel_info.ATTRIBUTES and (attributes := described(kernel)[1]):
            return attributes
        return get_info(kernel, param)

    def argument_info(kernel: Any, index: int, param: int) -> Any:
        try:
            return get_arg_info(kernel, index, param)
        except cl.Error:
            arguments, query = described(kernel)[2], param - cl.kernel_arg_info.ADDRESS_QUALIFIER
            if not (0 <= index < len(arguments) and 0 <= query < len(arguments[index])):
                raise
            return arguments[index][query]

    cl.Kernel.get_info, cl.Kernel.get_arg_info = info, argument_info
    cl.Kernel.attributes = property(lambda kernel: info(kernel, cl.kernel_info.ATTRIBUTES))
