"""What a driver's module must say in order to have families."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyopencl as cl

Fields = Mapping[str, str]
"""A fingerprint's. Those of `built` are a real device's, or come from `FamilyRules.shared`."""


class FamilyRules(ABC):
    names: tuple[str, ...]
    """Those that a farm can build for, from the oldest hardware on."""
    chosen_by_variable = False
    """Whether a variable can give a device another family."""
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

    def rank(self, name: str, built: Fields, own: str) -> tuple[int, ...] | None:
        """The lowest is best. None if its binaries do not run on a device of the family `own`."""
        return () if name == own else None

    @abstractmethod
    def reach(self, name: str, built: Fields) -> str:
        """Its devices and drivers, as their owners know them."""
