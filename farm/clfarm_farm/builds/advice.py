"""Advice, given only where it is certain."""

import re
from collections.abc import Iterator, Sequence

from clfarm.devices import drivers
from clfarm.programs.sizes import Sizes, format_size
from clfarm.text import some
from clfarm.units import format_seconds
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Limits
from clfarm_farm.builds.trial import TrialResult

_DISPLAY_RESET_SECONDS = 2
"""After this long in one kernel, Windows resets a display driver."""


def advise(build: Build, options: Sequence[str], limits: Limits | None) -> Iterator[str]:
    for kernel in build.kernels:
        if kernel.spill_bytes:
            yield (
                f"{kernel.name} spills {kernel.spill_bytes:,} bytes of registers to memory;"
                " keep fewer values alive at once, or unroll less"
            )
        for kind, used, most in (
            ("local", kernel.local_bytes, limits and limits.local_bytes),
            ("constant", kernel.constant_bytes, limits and limits.constant_bytes),
        ):
            if used and most and used > most:
                yield _too_much(kernel.name, used, kind, most)
    if limits:
        yield from _unsupported(build, options, limits)


def long_launches(results: Sequence[TrialResult]) -> Iterator[str]:
    for result in results:
        if result.seconds and result.seconds > _DISPLAY_RESET_SECONDS:
            yield (
                f"{result.trial.kernel} ran for {format_seconds(result.seconds)}; Windows resets a"
                f" display driver after {_DISPLAY_RESET_SECONDS} s, so split the launch"
            )


def fixed_size_hints(build: Build, sizes: Sizes) -> Iterator[str]:
    free = [k.name for k in build.kernels if not k.required_size and len(sizes.of(k.name)) == 1]
    for size in sorted({sizes.of(name)[0] for name in free}):
        names = [name for name in free if sizes.of(name)[0] == size]
        yield (
            f"{format_size(size)} is the only local size of {some(names)};"
            f" __attribute__((reqd_work_group_size{size})) would tell the compiler so"
        )


def _unsupported(build: Build, options: Sequence[str], limits: Limits) -> Iterator[str]:
    for option in options:
        asked = re.fullmatch(r"-cl-std=CL(\d\.\d)", option, re.IGNORECASE)
        if asked and asked[1] not in limits.c_versions:
            yield f"the device lacks {option}; it has OpenCL C {', '.join(limits.c_versions)}"
    # Only what the compiler complained of: a pragma in dead code is no fault.
    said = " ".join(f"{d.message} {d.text or ''}" for d in build.diagnostics)
    for extension in sorted(set(re.findall(r"\bcl_(?:khr|ext|amd|intel|nv|arm)_\w+", said))):
        if extension not in limits.extensions:
            yield f"the device lacks {extension}; guard its use with #ifdef {extension}"
    most = {"local": limits.local_bytes, "constant": limits.constant_bytes}
    for kind, pattern in (item for one in drivers.ALL for item in one.memory_errors.items()):
        if over := re.search(pattern, said):
            yield _too_much("it", int(over[1], 0), kind, most[kind])


def _too_much(who: str, used: int, kind: str, most: int) -> str:
    return f"{who} needs {used:,} bytes of {kind} memory; the device has {most:,}"
