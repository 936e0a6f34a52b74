"""`pyopencl.Program.build`, asking the dispatcher first.

This is above PyOpenCL's own cache, and so above the random constant that it adds to a source.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import pyopencl as cl

from ... import errors
from ... import pyopencl_private as private
from . import describe
from .launches import Launches
from .wire import Channel

# On the `pyopencl` module, since this package can be loaded under two names.
_MARK = "_clfarm_hook"
# On a `Program`: every device that it has been built for.
_DEVICES = "_clfarm_devices"


def install(connect: Callable[[], Channel] = Channel) -> Hook:
    """Hook PyOpenCL, unless that is done."""
    if not hasattr(cl, _MARK):
        setattr(cl, _MARK, Hook(connect))
    hook: Hook = getattr(cl, _MARK)
    return hook


class Hook:
    def __init__(self, connect: Callable[[], Channel]) -> None:
        self.launches = Launches(connect)
        original = cl.Program.build

        @functools.wraps(original)
        def build(
            program: Any, options: Any = None, devices: Any = None, *others: Any, **named: Any
        ) -> Any:
            compile_ = functools.partial(original, program, options, devices, *others, **named)
            if call := _call(program, options, devices):
                with closing(connect()) as channel:
                    self._build(channel, program, compile_, *call)
            else:
                compile_()
            return program

        cl.Program.build = build  # type: ignore[method-assign, assignment]

    def _build(
        self,
        channel: Channel,
        program: Any,
        compile_: Callable[[], object],
        devices: Sequence[cl.Device],
        source: bytes,
        flags: bytes,
        obstacle: bytes,
    ) -> None:
        process = [describe.thread(), describe.folder(), describe.environment()]
        reply = channel.ask(
            [b"hook", *process, source, flags, obstacle, *describe.devices(devices)]
        )
        if reply[0] == b"load":
            logs = dict(zip(devices, reply[2::2]))  # noqa: B905
            try:
                private.serve(program, flags, reply[1], reply[3::2], logs)
            except (cl.Error, private.UnknownPyOpenCLError) as error:
                reply = channel.ask([b"rejected", describe.text(error)])
            else:
                self._end(channel, b"loaded", program)
                return
        if reply[0] == b"refuse":
            # The class that the application knows, if it has imported clfarm.
            raise sys.modules.get("clfarm.errors", errors).NotPrebuiltError(reply[1].decode())
        if source:
            private.unserve(program, devices)
        try:
            compile_()
        except cl.Error as error:
            channel.ask([describe.failure(error), b""])
            raise
        self._end(channel, b"built", program)

    def _end(self, channel: Channel, outcome: bytes, program: Any) -> None:
        channel.ask([outcome, describe.text(program.int_ptr)])
        self.launches.built(program.int_ptr)


def _call(
    program: Any, options: Any, devices: Any
) -> tuple[list[cl.Device], bytes, bytes, bytes] | None:
    """A build's devices, source, options, and any obstacle to serving it; None with no source."""
    try:
        private.check()
        if not (origin := private.source_of(program)):
            return None
        flags = private.full_options(program, options)
    except private.UnknownPyOpenCLError as error:
        contexts = [value for value in vars(program).values() if isinstance(value, cl.Context)]
        devices = devices or (contexts and contexts[0].devices)
        return (list(devices), b"", b"", describe.text(error)) if devices else None
    context, source = origin
    devices, obstacle = list(devices or context.devices), b""
    built_for = vars(program).setdefault(_DEVICES, set())
    if private.has_handle(program) and not built_for:
        obstacle = b"the application took the program's handle before building it"
    elif not built_for <= set(devices):
        obstacle = b"it was built before, for other devices"
    built_for.update(devices)
    return devices, describe.text(source), flags, obstacle
