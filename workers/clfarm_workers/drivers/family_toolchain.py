"""What a worker must know of a driver that can build for families which it has no device of."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import msgspec

from clfarm_farm.builds.device import Device
from clfarm_workers.drivers.plain import Compiled, Toolchain


class Route(msgspec.Struct, frozen=True):
    """How a family's binaries are made: by the driver with these variables, or by an assembler."""

    variables: dict[str, str] = {}
    assembler: str = ""
    """Its name and version."""
    executable: str = ""
    """Empty for an assembler that is downloaded on first use."""


class Assembly(NamedTuple):
    command: tuple[str, ...]
    """It turns the file `ASSEMBLY` into `OUTPUT`."""
    text: bytes


class FamilyToolchain(Toolchain, ABC):
    @abstractmethod
    def routes(self, device: Device) -> dict[str, Route]:
        """By the name of each family that this machine can build for."""


class AssemblingToolchain(FamilyToolchain):
    """Its front end runs once for a program, and an assembler once for each family."""

    @abstractmethod
    def intermediate(self, compiled: Compiled) -> bytes:
        """All that an assembler needs; empty if the driver has not shown it."""

    @abstractmethod
    def executable(self, route: Route) -> str:
        """The assembler's path, after any download."""

    @abstractmethod
    def assembly(self, intermediate: bytes, family: str, route: Route) -> Assembly: ...
