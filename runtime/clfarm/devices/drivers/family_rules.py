"""What a driver's module must say in order to have families."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

from clfarm.devices.conditions import Condition

if TYPE_CHECKING:
    import pyopencl as cl

Fields = Mapping[str, str]
"""A fingerprint's. Those of `built` are a real device's, or come from `FamilyRules.shared`."""


class FamilyRules(ABC):
    names: tuple[str, ...]
    """Those that a farm can build for, from the oldest hardware on."""
    choice_variables: tuple[str, ...] = ()
    """Those that can give a device another family, and do nothing else."""
    on_cpu = False
    printf_symbol = ""
    """A binary with these letters relies on a part of the driver that only a child can check."""
    cache_variables: tuple[str, ...] = ()
    """A check gets an empty folder for each, where the driver's cache could hide a bad binary."""

    @abstractmethod
    def name(self, here: Fields, device: cl.Device | None = None) -> str | None:
        """A device's own family. None if it has none, or if only `device` could tell."""

    @abstractmethod
    def shared(self, builder: Fields) -> dict[str, str]:
        """Those of a device's fields that matter to the other families which it builds for."""

    @abstractmethod
    def obstacle(self, name: str, built: Fields, here: Fields) -> str | None:
        """What the family needs, apart from variables, that this device's fingerprint lacks."""

    @abstractmethod
    def conditions(self, name: str, built: Fields) -> list[Condition]:
        """What a device must meet in order to have no `obstacle`."""

    @abstractmethod
    def members(self, name: str, built: Fields) -> dict[str, list[Condition]]:
        """The reverse of `name`, for each family to which `rank` may give an answer."""

    def rank(self, name: str, built: Fields, own: str) -> tuple[int, ...] | None:
        """The lowest is best. None if its binaries do not run on a device of the family `own`."""
        return () if name == own else None

    @abstractmethod
    def reach(self, name: str, built: Fields) -> str:
        """Its devices and drivers, as their owners know them."""
