"""Where binaries come from: a release, a farm, or this machine's own compiler."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self

from clfarm.binaries.binary import Binary, Label
from clfarm.devices.family import Family
from clfarm.devices.fingerprint import Fingerprint


class UnavailableError(Exception):
    """A source cannot give one program. It is a `fault` if the source should have had it."""

    def __init__(self, reason: str, *, fault: bool = False) -> None:
        super().__init__(reason)
        self.fault = fault


class Offer(NamedTuple):
    label: Label
    fetch: Callable[[], Binary]
    """Called only if the binary is to be written."""
    built_here: bool = False
    note: str | None = None
    """Why the application that asks will still compile, although the binary is finished."""
    manifest: str = ""


class Item(NamedTuple):
    """One program that a device needs. Its calls may raise `UnavailableError`."""

    name: str
    program_id: str
    offer: Callable[[], Offer]
    size: int = 0
    """The binary's bytes, if they are known."""

    @classmethod
    def lacking(cls, name: str, program_id: str, reason: str, *, fault: bool = False) -> Self:
        def offer() -> Offer:
            raise UnavailableError(reason, fault=fault)

        return cls(name, program_id, offer)


class Claim(NamedTuple):
    """That a fingerprint's binaries serve a family, with the means to check it."""

    family: Family
    self_test: Callable[[], bytes]
    """It may raise `UnavailableError`."""


class BinarySource(Protocol):
    @property
    def parallel(self) -> int:
        """How many items are worth getting at once."""

    def items(self, fingerprint: Fingerprint) -> Sequence[Item]: ...

    def claim(self, fingerprint: Fingerprint) -> Claim | None:
        """Asked after `items`."""

    def close(self) -> None:
        """Also abandons whatever is under way."""


class FamilySource(BinarySource, Protocol):
    """A source that has other devices' binaries too."""

    @property
    def fingerprints(self) -> Sequence[Fingerprint]:
        """Those of its real devices."""

    def families(self, asking: Fingerprint | None = None) -> Sequence[Family]:
        """All of them, or those that may stand in for what the device lacks."""

    def items(self, fingerprint: Fingerprint, asking: Fingerprint | None = None) -> Sequence[Item]:
        """`asking` is the device that they are for, if that is another."""


def no_match(fingerprint: Fingerprint, offered: list[Fingerprint]) -> str:
    """Why none of the offered fingerprints fits, by the fields of the nearest."""
    alike = [other for other in offered if other.platform == fingerprint.platform]
    if not alike:
        devices = ", ".join(sorted({other.device for other in offered})) or "no device"
        return f"nothing is built for platform {fingerprint.platform}, only for {devices}"
    nearest = min((fingerprint.differences(other) for other in alike), key=len)
    return "; ".join(nearest)
