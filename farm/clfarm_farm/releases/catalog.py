"""What an install asks of a farm. A token that may only fetch can see all of it."""

from collections.abc import Sequence
from typing import Protocol, Self

import msgspec

from clfarm.binaries.binary import Binary
from clfarm.binaries.server.messages import BinaryOffer
from clfarm.devices.family import Family
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.sizes import Sizes
from clfarm.records import FingerprintId, Sha256
from clfarm_farm.builds.request import Request
from clfarm_farm.builds.trial import Trial


class CatalogTarget(msgspec.Struct, frozen=True):
    """A real device or a family that the farm may have binaries for."""

    fingerprint: Fingerprint
    family: str | None
    has_builds: bool
    expected: bool
    """Whether the farm still builds for it."""

    @property
    def claim(self) -> Family | None:
        return Family(self.family, self.fingerprint) if self.family else None


class WantedProgram(msgspec.Struct, frozen=True, omit_defaults=True):
    """A request, with nothing of its source but the id."""

    id: Sha256
    sizes: Sizes = Sizes()
    trials: tuple[Trial, ...] = ()
    expect_failure: bool = False
    may_fail: bool = False

    @classmethod
    def of(cls, request: Request) -> Self:
        failures = (request.expect_failure, request.may_fail)
        return cls(request.snapshot.id, request.sizes, request.trials, *failures)


class CatalogQuery(msgspec.Struct, frozen=True):
    fingerprint: Fingerprint
    programs: Sequence[WantedProgram]
    asking: FingerprintId | None = None
    """The device that they are for, if that is another."""


class CatalogEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the farm has for one program."""

    built_for: FingerprintId
    offer: BinaryOffer | None
    """None unless an application may have its build."""
    reason: str = ""
    """Why there is no offer, or why a launch will still compile; and the remedy."""
    slower: bool = False
    """Whether generic code will run for some of the local sizes."""


class Catalog(Protocol):
    def targets(self) -> Sequence[CatalogTarget]: ...

    def find(self, query: CatalogQuery) -> Sequence[CatalogEntry]:
        """One for each program. What is offered counts as used, so that `gc` keeps it."""

    def binary(self, program_id: str, entry: CatalogEntry) -> Binary:
        """It raises `DamagedError` if the farm no longer has it."""

    def self_test(self, fingerprint_id: str) -> bytes | None: ...

    def close(self) -> None: ...
