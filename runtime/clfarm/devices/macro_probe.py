"""Asking a driver for the values of its predefined macros. Runs in a child."""

import contextlib
import re
from collections.abc import Iterable

import pyopencl as cl

from clfarm import pyopencl_private as private
from clfarm.devices.macro_source import compiler_value, probe_options, probe_source
from clfarm.programs.visible_macros import COMPILER, EXTENSIONS


def predefined(
    context: cl.Context, family: str, standard: str, names: Iterable[str]
) -> dict[str, str | None]:
    """Each name's expansion, or None where it is not defined, for the context's one device."""
    (device,) = context.devices
    facts = {
        EXTENSIONS: " ".join(sorted(device.extensions.split())),
        COMPILER: compiler_value(device.driver_version, family),
    }
    values: dict[str, str | None] = {name: facts.get(name) for name in names}
    if asked := sorted(values.keys() - facts.keys()):
        program = private.from_source(context, probe_source(asked))
        with contextlib.suppress(cl.Error):
            private.build(program, probe_options(standard).encode())
        log = program.get_build_info(device, cl.program_build_info.LOG)  # type: ignore[no-untyped-call]
        if not (answer := re.search(r"@@begin(.*)@@end", log)):
            raise ValueError(
                f"the compiler's predefined macros cannot be read: {log.strip()[:200]}"
            )
        values |= re.findall(r"@@(\w+)=\((.*?)\)(?=@@|\Z)", answer[1])
    return values
