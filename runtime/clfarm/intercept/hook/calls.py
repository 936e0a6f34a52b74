"""From the arguments of PyOpenCL's calls to what the dispatcher is told of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from ... import pyopencl_private as private
from .describe import text

# On a `Program`: every device that it has been built for; what a link calls it, and for which
# devices; and whether the application holds its handle.
_DEVICES, _TOKEN, _TAKEN = "_clfarm_devices", "_clfarm_token", "_clfarm_taken"


class ProgramCall(NamedTuple):
    kind: bytes
    program: cl.Program | None
    """None for a link."""
    context: cl.Context
    devices: Sequence[cl.Device]
    parts: Sequence[bytes]
    options: bytes = b""
    obstacle: bytes = b""

    @property
    def binary_type(self) -> int:
        if self.kind == b"compile":
            return cl.program_binary_type.COMPILED_OBJECT
        if self.kind == b"link" and b"-create-library" in self.options.split():
            return cl.program_binary_type.LIBRARY
        return cl.program_binary_type.EXECUTABLE


def of_build(
    self: Any, options: Any = None, devices: Any = None, *_: Any, **__: Any
) -> ProgramCall | None:
    """None for a program that has no source."""
    return _of_source(b"build", self, options, devices)


def of_compile(
    self: Any, options: Any = None, devices: Any = None, headers: Any = None
) -> ProgramCall | None:
    if not (call := _of_source(b"compile", self, options, devices)) or not call.parts[0]:
        return call
    pairs = [(name, private.source_of(header)) for name, header in headers or ()]
    named = [text(one) for name, origin in pairs if origin for one in (name, origin[1])]
    if len(named) < 2 * len(pairs):
        return call._replace(parts=[b""], obstacle=b"a header given to compile() has no source")
    return call._replace(parts=[*call.parts, *named])


def of_link(
    context: Any, programs: Any, options: Any = None, devices: Any = None
) -> ProgramCall | None:
    devices, tokens = list(devices or context.devices), []
    if not programs:
        return None
    for program in programs:
        token, made_for = vars(program).get(_TOKEN, (b"", ()))
        tokens.append(token if {*devices} <= {*made_for} and program.context == context else b"")
    try:
        return ProgramCall(b"link", None, context, devices, tokens, private.link_options(options))
    except private.UnknownPyOpenCLError:
        return ProgramCall(b"link", None, context, devices, [b""])


def keep_token(program: cl.Program, token: bytes, devices: Sequence[cl.Device]) -> None:
    vars(program)[_TOKEN] = token, devices


def watch_handles() -> None:
    """A program whose handle has gone to other code cannot be exchanged for a served one."""
    original: Any = cl.Program.int_ptr

    def int_ptr(program: Any) -> Any:
        vars(program)[_TAKEN] = True
        return original.fget(program)

    cl.Program.int_ptr = property(int_ptr, doc=original.__doc__)  # type: ignore[assignment, method-assign]


def _of_source(kind: bytes, program: Any, options: Any, devices: Any) -> ProgramCall | None:
    vars(program).pop(_TOKEN, None)
    try:
        private.check()
        if not (origin := private.source_of(program)):
            return None
        flags = private.full_options(program, options)
    except private.UnknownPyOpenCLError as error:
        for context in (one for one in vars(program).values() if isinstance(one, cl.Context)):
            devices = list(devices or context.devices)
            return ProgramCall(kind, program, context, devices, [b""], obstacle=text(error))
        return None
    context, source = origin
    devices, obstacle = list(devices or context.devices), b""
    built_for = vars(program).setdefault(_DEVICES, set())
    if vars(program).get(_TAKEN) and not built_for:
        obstacle = b"the application read the program's int_ptr before building it"
    elif not built_for <= set(devices):
        obstacle = b"the application built this program before, for other devices"
    built_for.update(devices)
    return ProgramCall(kind, program, context, devices, [text(source)], flags, obstacle)
