"""A device as the farm knows it: its fingerprint, and what it can run."""

from __future__ import annotations

import msgspec

from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.sizes import LocalSize
from clfarm.records import Record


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

    @property
    def queue(self) -> str:
        """A device has a queue of its own; the targets of an offline compiler share one."""
        if not self.fingerprint.offline:
            return self.fingerprint.id
        return Fingerprint(self.fingerprint.fields | {"device": ""}).id

    @property
    def title(self) -> str:
        """A short name for tables."""
        fields = self.fingerprint.fields
        return fields["device"] or f"{fields['module']}:*"

    def aimed_at(self, target: str) -> Device:
        """An offline compiler, as the device that it stands in for."""
        fields = self.fingerprint.fields
        aimed = Fingerprint(fields | {"device": f"{fields['module']}:{target}"})
        return Device(aimed, finishing=self.finishing)
