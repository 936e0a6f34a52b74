"""PyOpenCL's `Program.build`, `Program.compile` and `link_program`, asking the dispatcher first.

This is above PyOpenCL's own cache, and so above the random constant that it adds to a source.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyopencl as cl

from ... import errors, served_program
from ... import pyopencl_private as private
from . import calls, describe
from .kernel_info import unpack
from .launches import Launches
from .wire import RECORD_VARIABLE, Channel

# On the `pyopencl` module, since this package can be loaded under two names.
_MARK = "_clfarm_hook"


def install(connect: Callable[[], Channel] = Channel) -> Hook:
    """Hook PyOpenCL, unless that is done."""
    if not hasattr(cl, _MARK):
        setattr(cl, _MARK, Hook(connect))
    hook: Hook = getattr(cl, _MARK)
    return hook


class Hook:
    def __init__(self, connect: Callable[[], Channel]) -> None:
        self.launches = Launches(self._launched, wanted=bool(os.environ.get(RECORD_VARIABLE)))
        self._connect = connect
        calls.watch_handles()
        compile_ = _with_source_headers(cl.Program.compile)
        cl.Program.build = self._wrap(cl.Program.build, calls.of_build)  # type: ignore[method-assign]
        cl.Program.compile = self._wrap(compile_, calls.of_compile)  # type: ignore[method-assign]
        cl.link_program = self._wrap(cl.link_program, calls.of_link)

    def _wrap(self, original: Any, read: Callable[..., calls.ProgramCall | None]) -> Any:
        @functools.wraps(original)
        def wrapped(*given: Any, **given_by_name: Any) -> Any:
            arguments = list(map(_repeatable, given))
            named = {name: _repeatable(value) for name, value in given_by_name.items()}
            as_given = functools.partial(original, *arguments, **named)
            if not (call := read(*arguments, **named)):
                if read is calls.of_build and served_program.is_link(arguments[0]):
                    return arguments[0]
                served_program.forget(program := as_given())
                return program
            with closing(self._connect()) as channel:
                return self._obtain(channel, call, as_given)

        return wrapped

    def _obtain(
        self, channel: Channel, call: calls.ProgramCall, as_given: Callable[[], cl.Program]
    ) -> cl.Program:
        process = [describe.thread(), call.kind, describe.folder(), describe.environment()]
        asked = [call.options, call.obstacle, describe.text(len(call.parts)), *call.parts]
        reply = channel.ask([b"hook", *process, *asked, *describe.devices(call.devices)])
        if reply[0] == b"load":
            try:
                program = _load(call, reply[2], reply[3:])
            except (cl.Error, private.UnknownPyOpenCLError) as error:
                reply = channel.ask([b"rejected", describe.text(error)])
            else:
                self._end(channel, b"loaded", call, program, reply[1])
                served_program.warn_of_log(program)
                return program
        if reply[0] == b"refuse":
            # The class that the application knows, if it has imported clfarm.
            raise sys.modules.get("clfarm.errors", errors).NotPrebuiltError(reply[1].decode())
        if call.program is not None and call.parts[0]:
            served_program.unserve(call.program, call.devices)
        try:
            program = as_given()
        except cl.Error as error:
            channel.ask([describe.failure(error), b""])
            raise
        served_program.forget(program)
        self._end(channel, b"built", call, program, b"".join(reply[1:2]))
        return program

    def _launched(self, handle: int, launch: Sequence[bytes]) -> bool:
        with closing(self._connect()) as channel:
            return channel.ask([b"launch", describe.text(handle), *launch]) != [b"enough"]

    def _end(
        self, channel: Channel, outcome: bytes, call: calls.ProgramCall, program: Any, token: bytes
    ) -> None:
        calls.keep_token(program, token, call.devices)
        channel.ask([outcome, describe.text(private.handle_of(program))])
        self.launches.built(private.handle_of(program))


def _repeatable(argument: Any) -> Any:
    return list(argument) if isinstance(argument, Iterator) else argument


def _with_source_headers(original: Any) -> Any:
    @functools.wraps(original)
    def compile_(*arguments: Any, **named: Any) -> Any:
        call = inspect.signature(original).bind(*arguments, **named).arguments
        if headers := call.get("headers"):
            call["headers"] = [(name, served_program.with_source(one)) for name, one in headers]
        return original(**call)

    return compile_


def _load(call: calls.ProgramCall, interface: bytes, fields: Sequence[bytes]) -> cl.Program:
    source = b"" if call.program is None else call.parts[0]
    built = served_program.SourceBuild(
        source.decode(errors="replace"),
        call.options,
        [log.decode() for log in fields[::3]],
        unpack(interface),
        call.binary_type,
    )
    program = served_program.serve(call.context, call.devices, fields[1::3], fields[2::3], built)
    if call.program is None:
        return program
    served_program.exchange(call.program, program)
    return call.program
