"""Making a program's build, compile and link calls. Runs in a child.

The calls go straight to the loader. PyOpenCL takes only UTF-8 for a header's name or a log, and
drops the log of a link that fails.
"""

import contextlib
import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from clfarm import pyopencl_private as private
from clfarm.programs.portable_layout import Input
from clfarm_workers.drivers import Toolchain

_loader = private.loader()
_loader.clLinkProgram.restype = ctypes.c_void_p
_STATUS = {code: name for name, code in vars(cl.status_code).items() if name.isupper()}


class Made(NamedTuple):
    program: cl.Program
    log: bytes
    """Of the last call alone, as an application would read it."""


class Rejected(Exception):
    def __init__(self, log: bytes) -> None:
        super().__init__(log)
        self.log = log


class Replay:
    def __init__(self, context: cl.Context, device: cl.Device, driver: Toolchain) -> None:
        self._context, self._device, self._driver = context, device, driver
        self.calls = 0
        """How many have succeeded, in the order of `Call.walk`."""
        self._made: dict[int, cl.Program] = {}

    def make_inputs(self, given: Input) -> list[cl.Program]:
        """Each is made once."""
        for part in given.inputs:
            if id(part) not in self._made:
                self._made[id(part)] = self.make(part).program
        return [self._made[id(part)] for part in given.inputs]

    def make(self, given: Input) -> Made:
        """Raises `Rejected` if the driver refuses this call, or one that leads to it."""
        parts = self.make_inputs(given)
        # The worker's own come first, as the others may end inside a quote or lack a value.
        options = self._driver.extra_options.get(given.kind, b"") + given.options
        with contextlib.chdir(given.folder) if given.folder else contextlib.nullcontext():
            if given.kind == "link":
                program, status = self._link(options, parts)
            else:
                program, status = self._compile(given, options)
        log = b"" if program is None else self._log(program)
        if program is not None and not status:
            self.calls += 1
            return Made(program, log)
        failure = f"cl{given.kind.title()}Program failed: {_STATUS.get(status, status)}"
        if status not in private.REJECTIONS:
            raise RuntimeError(failure)
        raise Rejected(log if log.strip() else f"error: {failure}\n".encode())

    def _compile(self, given: Input, options: bytes) -> tuple[cl.Program, int]:
        program = private.from_source(self._context, given.source)
        start = (_handle(program), 1, _handles([self._device]), options)
        if given.kind == "build":
            return program, _loader.clBuildProgram(*start, None, None)
        headers = [private.from_source(self._context, text) for _, text in given.headers]
        names = (ctypes.c_char_p * len(headers))(*(name for name, _ in given.headers))
        lists = (_handles(headers), names) if headers else (None, None)
        return program, _loader.clCompileProgram(*start, len(headers), *lists, None, None)

    def _link(self, options: bytes, parts: Sequence[cl.Program]) -> tuple[cl.Program | None, int]:
        status = ctypes.c_int32()
        linked = _loader.clLinkProgram(
            *(_handle(self._context), 1, _handles([self._device]), options),
            *(len(parts), _handles(parts), None, None, ctypes.byref(status)),
        )
        return cl.Program.from_int_ptr(linked, retain=False) if linked else None, status.value

    def _log(self, program: cl.Program) -> bytes:
        query = _loader.clGetProgramBuildInfo
        asked = _handle(program), _handle(self._device), int(cl.program_build_info.LOG)
        size = ctypes.c_size_t()
        query(*asked, ctypes.c_size_t(0), None, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value + 1)
        query(*asked, size, log, None)
        return log.raw.rstrip(b"\0")


def _handle(wrapped: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(wrapped.int_ptr)


def _handles(wrapped: Sequence[Any]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(wrapped))(*(one.int_ptr for one in wrapped))
