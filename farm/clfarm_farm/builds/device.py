"""A device as the farm knows it: its fingerprint, and what it can run."""

from __future__ import annotations

import msgspec

from clfarm.devices.family import Family
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.sizes import LocalSize
from clfarm.records import FingerprintId, Record


class Limits(msgspec.Struct, frozen=True):
    max_local_size: int
    max_extents: LocalSize
    local_bytes: int
    constant_bytes: int
    extensions: tuple[str, ...]
    c_versions: tuple[str, ...]
    """The OpenCL C versions that `-cl-std` may name, such as `1.2`."""
    registers: int | None = None
    """Per work-group, where the driver says."""
    local_bytes_bind: bool = True
    """Whether a kernel that needs more than `local_bytes` is sure not to launch."""


class Device(Record, frozen=True):
    fingerprint: Fingerprint
    limits: Limits | None = None
    """None for an offline compiler."""
    targets: tuple[str, ...] = ()
    """What an offline compiler can build for."""
    finishing: int = 1
    """The version of its workers' builder. What an earlier one made is built again."""
    family: str | None = None
    """The name of the family that its binaries also serve."""
    families: dict[str, str] = msgspec.field(default_factory=dict)
    """The families that its workers can build for, each with its assembler if it has one."""
    builder: FingerprintId | None = None
    """For one that stands for a family: the real device that builds for it."""
    loaded_on: str | None = None
    """That device's name, if it can also load and run the family's binaries."""

    @property
    def queue(self) -> str:
        """A device shares its queue with its families, as do the targets of an offline compiler."""
        if not self.fingerprint.offline:
            return self.builder or self.fingerprint.id
        return Fingerprint(self.fingerprint.fields | {"device": ""}).id

    @property
    def title(self) -> str:
        """A short name for tables."""
        fields = self.fingerprint.fields
        return fields["device"] or f"{fields['module']}:*"

    @property
    def runs(self) -> bool:
        """Whether its binaries are loaded, and their trials run, on a real device."""
        return bool(self.loaded_on) if self.fingerprint.is_family else not self.fingerprint.offline

    @property
    def claim(self) -> Family | None:
        return Family(self.family, self.fingerprint) if self.family else None

    @property
    def assembles(self) -> bool:
        """Whether its families are assembled from its own builds."""
        return any(self.families.values())

    @property
    def with_families(self) -> list[Device]:
        return [self, *map(self.for_family, self.families)]

    def for_family(self, name: str) -> Device:
        """One of `families`, as a device with this one's limits."""
        own, assembler = self.fingerprint, self.families[name]
        fields = {"module": own.fields["module"], "device": name, "type": "family"}
        fields |= Family(name, own).rules.shared(own.fields)
        family = Family(name, Fingerprint(fields | ({"assembler": assembler} if assembler else {})))
        loads = not assembler or family.rank(self.family or "") is not None
        return Device(
            family.built_for,
            self.limits,
            finishing=self.finishing,
            family=name,
            builder=own.id,
            loaded_on=own.device if loads else None,
        )

    def for_target(self, target: str) -> Device:
        """An offline compiler, as the device that it stands in for."""
        fields = self.fingerprint.fields
        aimed = Fingerprint(fields | {"device": f"{fields['module']}:{target}"})
        return Device(aimed, finishing=self.finishing)
