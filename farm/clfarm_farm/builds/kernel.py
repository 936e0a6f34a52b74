"""A kernel's resources. What a driver does not report is None, never 0."""

import msgspec

from clfarm.programs.sizes import LocalSize


class Parameter(msgspec.Struct, frozen=True):
    name: str
    type: str


class Kernel(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    registers: int | None = None
    scalar_registers: int | None = None
    spill_bytes: int | None = None
    local_bytes: int | None = None
    private_bytes: int | None = None
    constant_bytes: int | None = None
    max_local_size: int | None = None
    required_size: LocalSize | None = None
    arguments: tuple[Parameter, ...] | None = None
