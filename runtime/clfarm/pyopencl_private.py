"""Every use of PyOpenCL's private API. Its public one adds options, and a cache that goes stale.

A PyOpenCL that has changed any of this raises `UnknownPyOpenCLError`, which costs an application
a miss. The hook imports this module, so it keeps to Python 3.8 and imports nothing of clfarm.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyopencl

cl: Any = pyopencl
REJECTIONS = (
    *(cl.status_code.BUILD_PROGRAM_FAILURE, cl.status_code.INVALID_BUILD_OPTIONS),
    *(cl.status_code.COMPILE_PROGRAM_FAILURE, cl.status_code.INVALID_COMPILER_OPTIONS),
    *(cl.status_code.LINK_PROGRAM_FAILURE, cl.status_code.INVALID_LINKER_OPTIONS),
)
"""The errors that blame the program. Running out of memory says nothing of it."""


class UnknownPyOpenCLError(Exception):
    def __str__(self) -> str:
        return f"clfarm cannot work with PyOpenCL {cl.VERSION_TEXT} ({self.args[0]})"


@contextlib.contextmanager
def _relying() -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError) as error:
        raise UnknownPyOpenCLError(str(error).partition("\n")[0]) from error


@_relying()
def check() -> None:
    """Find the changes that would raise nothing, or only halfway through a build."""
    context = object()
    probe = vars(cl.Program(context, "source"))
    expected = {"_context": context, "_source": "source", "_prg": None}
    if any(probe.get(name, 0) != value for name, value in expected.items()):
        raise AttributeError("its Program has other attributes")
    _ = cl._cl._Program._build, cl._cl._ErrorRecord, cl.Program._process_build_options


@_relying()
def from_source(context: pyopencl.Context, source: str | bytes) -> pyopencl.Program:
    """A program that neither PyOpenCL's cache nor the hook will touch."""
    return pyopencl.Program(cl._cl._Program(context, source))


@_relying()
def build(program: Any, options: bytes, devices: Sequence[pyopencl.Device] | None = None) -> None:
    """With just these options, and without reading the log."""
    program._prg._build(options=options, devices=devices and list(devices))


@_relying()
def build_with_log(program: Any, options: bytes, devices: Sequence[pyopencl.Device]) -> None:
    """With just these options. The log goes into the error or a warning, as PyOpenCL's does."""
    program._prg.build(options, list(devices))


@_relying()
def reworded(error: Any, message: str) -> Exception:
    record = cl._cl._ErrorRecord(msg=message, code=error.code, routine=error.routine)
    return pyopencl.RuntimeError(record)


def adopt(program: Any, other: Any) -> None:
    """From now on, `program` stands for what `other` holds."""
    program._prg = other._prg


@functools.lru_cache(None)
@_relying()
def loader() -> Any:
    """The functions of the OpenCL loader that PyOpenCL uses."""
    import ctypes

    if sys.platform == "win32":
        # Windows does not look for a function among the libraries that a module needs. A wheel
        # brings a loader of its own, under another name.
        own = Path(cl.__file__).parent.with_name("pyopencl.libs").glob("opencl-*.dll")
        return ctypes.WinDLL(str(next(own, "OpenCL")))
    return ctypes.CDLL(cl._cl.__file__)


def source_of(program: Any) -> tuple[pyopencl.Context, str | bytes] | None:
    """None for a program that was made from binaries or SPIR-V, or linked."""
    fields = vars(program)
    context, source = fields.get("_context"), fields.get("_source")
    return (context, source) if source and context is not None else None


def inner(program: Any) -> Any:
    """The object that holds the handle; None before there is one, or in an unknown PyOpenCL."""
    return vars(program).get("_prg")


@_relying()
def inner_type() -> Any:
    return cl._cl._Program


def handle_of(program: Any) -> int:
    """Unlike `int_ptr`, this does not count as the application taking it. 0 if unknown."""
    return int(getattr(inner(program), "int_ptr", 0))


def program_handle_of(kernel: Any) -> int:
    """`kernel.program` raises on Intel's CPU runtime once the program has been released."""
    import ctypes

    handle, size = ctypes.c_void_p(), ctypes.c_size_t(ctypes.sizeof(ctypes.c_void_p))
    asked = ctypes.c_void_p(kernel.int_ptr), int(cl.kernel_info.PROGRAM)
    loader().clGetKernelInfo(*asked, size, ctypes.byref(handle), None)
    return handle.value or 0


@_relying()
def full_options(program: Any, options: Any) -> bytes:
    """With PyOpenCL's own -I folder, its options for the platform and PYOPENCL_BUILD_OPTIONS."""
    return bytes(program._process_build_options(program._context, options)[0])


@_relying()
def link_options(options: Any) -> bytes:
    return bytes(cl._options_to_bytestring(cl._split_options_if_necessary(options or [])))


def wrap_launches(wrap: Callable[[Any], Any]) -> None:
    """A kernel's own call takes the function from the compiled module."""
    with contextlib.suppress(AttributeError):
        wrapped = wrap(cl._cl.enqueue_nd_range_kernel)
        cl.enqueue_nd_range_kernel = cl._cl.enqueue_nd_range_kernel = wrapped
