"""`pyopencl.Program.build`, asking the dispatcher first.

This is above PyOpenCL's own cache, and so above the random constant that it adds to a source.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from . import describe
from .launches import Launches
from .wire import Channel

# On the `pyopencl` module, since this package can be loaded under two names.
_MARK = "_clfarm_hook"
# On a `Program`: every device that it has been built for.
_DEVICES = "_clfarm_devices"
# PoCL 3.1 hides a kernel's arguments unless the binary is loaded with this too.
_ARGUMENT_INFO = b"-cl-kernel-arg-info"


class NotPrebuiltError(Exception):
    """Stands in for clfarm's own, in an application that has not imported clfarm."""


def install(cl: Any, connect: Callable[[], Channel] = Channel) -> Hook:
    """Hook PyOpenCL, unless that is done."""
    if not hasattr(cl, _MARK):
        setattr(cl, _MARK, Hook(cl, connect))
    hook: Hook = getattr(cl, _MARK)
    return hook


class Hook:
    def __init__(self, cl: Any, connect: Callable[[], Channel]) -> None:
        self._cl = cl
        self._connect = connect
        self._served = _served_type(cl)
        self.launches = Launches(cl, connect)
        original = cl.Program.build

        @functools.wraps(original)
        def build(
            program: Any, options: Any = None, devices: Any = None, *others: Any, **named: Any
        ) -> Any:
            def compile_() -> None:
                original(program, options, devices, *others, **named)

            # Without a source it was made from binaries or SPIR-V, or linked.
            if vars(program).get("_source") and "_context" in vars(program):
                with closing(connect()) as channel:
                    self._build(channel, program, options, devices, compile_)
            else:
                compile_()
            return program

        cl.Program.build = build

    def _build(
        self,
        channel: Channel,
        program: Any,
        options: Any,
        devices: Any,
        compile_: Callable[[], None],
    ) -> None:
        context, earlier = program._context, program._prg
        served = isinstance(earlier, self._served)
        # With PyOpenCL's own -I folder, its options for the platform and PYOPENCL_BUILD_OPTIONS.
        flags = program._process_build_options(context, options)[0]
        devices = list(devices or context.devices)
        obstacle = b""
        built_for = vars(program).setdefault(_DEVICES, set())
        if earlier is not None and not built_for:
            obstacle = b"the application took the program's handle before building it"
        elif not built_for <= set(devices):
            obstacle = b"it was built before, for other devices"
        built_for.update(devices)
        reply = channel.ask(
            [
                b"hook",
                describe.thread(),
                describe.folder(),
                describe.environment(),
                describe.text(program._source),
                flags,
                obstacle,
                *describe.devices(devices),
            ]
        )
        if reply[0] == b"load":
            try:
                program._prg = self._load(program, flags, devices, reply[1::2], reply[2::2])
            except self._cl.Error as error:
                reply = channel.ask([b"rejected", describe.text(error)])
            else:
                self._end(channel, b"loaded", program)
                return
        if reply[0] == b"refuse":
            errors = sys.modules.get("clfarm.errors", sys.modules[__name__])
            raise errors.NotPrebuiltError(reply[1].decode())
        if served:
            # Drivers abort or keep the old code when a binary is built again.
            program._prg = self._cl._cl._Program(context, program._source)
            if others := [device for device in earlier.built_for if device not in devices]:
                program._prg.build(earlier.flags, others)
        try:
            compile_()
        except self._cl.Error as error:
            channel.ask([describe.failure(self._cl, error), b""])
            raise
        self._end(channel, b"built", program)

    def _load(
        self,
        program: Any,
        flags: bytes,
        devices: Sequence[Any],
        logs: Sequence[bytes],
        binaries: Sequence[bytes],
    ) -> Any:
        served = self._served(program._context, devices, binaries)
        served._build(options=_ARGUMENT_INFO if _ARGUMENT_INFO in flags else b"", devices=devices)
        served.source_text, served.flags = describe.text(program._source), flags
        served.codes = list(binaries)
        served.built_for = dict(zip(devices, logs))  # noqa: B905
        return served

    def _end(self, channel: Channel, outcome: bytes, program: Any) -> None:
        channel.ask([outcome, describe.text(program.int_ptr)])
        self.launches.built(program.int_ptr)


def _served_type(cl: Any) -> Any:
    class Served(cl._cl._Program):  # type: ignore[misc]
        """A program made from binaries that answers as one built from its source."""

        source_text: bytes
        flags: bytes
        codes: list[bytes]
        built_for: dict[Any, bytes]
        """Each device, with its log."""

        def get_info(self, param: int) -> Any:
            if param == cl.program_info.SOURCE:
                return self.source_text.decode(errors="replace")
            # PoCL would first compile every kernel that its binary leaves out.
            if param == cl.program_info.BINARIES:
                return list(self.codes)
            if param == cl.program_info.BINARY_SIZES:
                return [len(code) for code in self.codes]
            return super().get_info(param)

        def get_build_info(self, device: Any, param: int) -> Any:
            if device in self.built_for and param == cl.program_build_info.OPTIONS:
                return self.flags.decode(errors="replace")
            if device in self.built_for and param == cl.program_build_info.LOG:
                return self.built_for[device].decode()
            return super().get_build_info(device, param)

    return Served
