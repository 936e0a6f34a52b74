"""Asking a driver for the values of its predefined macros. Runs in a child.

The answer comes in the error of a build that fails, which makes no code and is never cached.
A warning would not do, as NVIDIA's driver 580 logs none.
"""

import contextlib
import re
from collections.abc import Iterable

import pyopencl as cl

from clfarm import pyopencl_private as private
from clfarm.programs.visible_macros import COMPILER, EXTENSIONS

_QUOTE = "#define clfarm_quote(x) #x\n#define clfarm_value(x) clfarm_quote(x)\n"


def predefined(
    context: cl.Context, family: str, standard: str, names: Iterable[str]
) -> dict[str, str | None]:
    """Each name's expansion, or None where it is not defined, for the context's one device."""
    (device,) = context.devices
    facts = {
        EXTENSIONS: " ".join(sorted(device.extensions.split())),
        COMPILER: f"driver {device.driver_version} for {family}",
    }
    values: dict[str, str | None] = {name: facts.get(name) for name in names}
    if asked := sorted(values.keys() - facts.keys()):
        program = private.from_source(context, _probe(asked))
        with contextlib.suppress(cl.Error):
            private.build(program, f"-cl-std={standard}".encode() if standard else b"")
        log = program.get_build_info(device, cl.program_build_info.LOG)  # type: ignore[no-untyped-call]
        if not (answer := re.search(r"@@begin(.*)@@end", log)):
            raise ValueError(f"the compiler does not tell its macros: {log.strip()[:200]}")
        values |= re.findall(r"@@(\w+)=\((.*?)\)(?=@@|\Z)", answer[1])
    return values


def _probe(names: list[str]) -> str:
    """One error for all, since a compiler stops after twenty. A log may quote the source too."""
    parts = "".join(
        f'#ifdef {name}\n#define clfarm_{number} "@@{name}=" clfarm_value(({name}))\n'
        f'#else\n#define clfarm_{number} ""\n#endif\n'
        for number, name in enumerate(names)
    )
    message = " ".join(f"clfarm_{number}" for number in range(len(names)))
    return f'{_QUOTE}{parts}#pragma GCC error "@" "@begin" {message} "@" "@end"\n'
