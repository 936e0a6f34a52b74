"""Local sizes: the work-group shapes that a program's kernels will be launched with."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec

from clfarm.errors import InputError

_Extent = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
LocalSize = tuple[_Extent, _Extent, _Extent]


def parse_size(text: str | int) -> LocalSize:
    words = re.split(r"\s*[xX\u00d7*]\s*", str(text).strip())
    if len(words) > 3 or not all(re.fullmatch(r"0*[1-9][0-9]{0,8}", word) for word in words):
        raise InputError(f"{text!r} is not a local size", "write one such as 64, 16x16 or 8x8x4")
    return padded(map(int, words))


def padded(extents: Iterable[int]) -> LocalSize:
    x, y, z, *_ = *extents, 1, 1
    return x, y, z


def divides(local: LocalSize, whole: LocalSize) -> bool:
    return all(extent % part == 0 for part, extent in zip(local, whole, strict=True))


def format_size(size: LocalSize) -> str:
    return "x".join(map(str, size[: 3 if size[2] > 1 else 2 if size[1] > 1 else 1]))


class Sizes(msgspec.Struct, frozen=True, omit_defaults=True):
    program: tuple[LocalSize, ...] = ()
    kernels: dict[str, tuple[LocalSize, ...]] = {}
    """A kernel that is named here has these sizes instead of the program's."""
    offset: tuple[str, ...] = ()
    """The kernels that are also launched with a global offset."""
    observed: bool = False
    """Whether these are a recording's: launches that happened, and of no kernel but `kernels`."""

    def launches(self, kernel: str) -> bool:
        return not self.observed or kernel in self.kernels

    def of(self, kernel: str, required: LocalSize | None = None) -> tuple[LocalSize, ...]:
        """A kernel's `reqd_work_group_size` overrides whatever is declared."""
        if not self.launches(kernel):
            return ()
        return (required,) if required else self.kernels.get(kernel, self.program)

    def __or__(self, other: Sizes) -> Sizes:
        def merged(*lists: tuple[LocalSize, ...]) -> tuple[LocalSize, ...]:
            return tuple(sorted(set().union(*lists)))

        names = sorted({*self.kernels, *other.kernels})
        kernels = {name: merged(self.of(name), other.of(name)) for name in names}
        offset = tuple(sorted({*self.offset, *other.offset}))
        observed = self.observed and other.observed
        return Sizes(merged(self.program, other.program), kernels, offset, observed)
