"""Which of the farm's devices and families can serve an application's device."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from clfarm.devices.family import candidates, rules_of
from clfarm.devices.fingerprint import Fingerprint
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.fleet import Member
from clfarm_farm.builds.device import Device

_FRESH_SECONDS = 1.0
# A worker that has just joined must not be missed, but a stranger's lookups must stay cheap.
_LEAST_SECONDS = 0.1


class Target(NamedTuple):
    """A device or a family, and the state of the queue that builds for it."""

    device: Device
    expected: bool
    attended: bool


class DeviceTable:
    def __init__(self, members: Sequence[Member]) -> None:
        real = [member for member in members if not member.device.fingerprint.offline]
        # Several devices may build for one family, and the last here has the say.
        real.sort(key=lambda member: (bool(member.workers), member.expected))
        self.targets = {
            device.fingerprint.id: Target(device, member.expected, bool(member.workers))
            for member in real
            for device in member.device.with_families
        }
        """By fingerprint."""

    def own(self, here: Fingerprint) -> Target | None:
        return None if here.is_family else self.targets.get(here.id)

    def families(self, here: Fingerprint, family: str | None) -> list[Target]:
        """The others that may serve it, the best first. `family` is as in a `LookupQuery`."""
        if family == "" or here.is_family or not rules_of(here):
            return []
        claims = (one.device.claim for name, one in self.targets.items() if name != here.id)
        fitting = candidates(filter(None, claims), here, family)
        return [self.targets[claim.built_for.id] for claim in fitting]

    def can_build(self, here: Fingerprint, family: str | None) -> bool:
        return any(one.expected for one in (self.own(here), *self.families(here, family)) if one)


class DeviceTables:
    """Reading the fleet costs more than a lookup does, so a table is used for a second."""

    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._latest: tuple[float, DeviceTable] | None = None

    def current(self, fingerprint_id: str = "") -> DeviceTable:
        """It is read again sooner if no worker is known to serve this fingerprint."""
        if latest := self._latest:
            target = latest[1].targets.get(fingerprint_id)
            seconds = _FRESH_SECONDS if target and target.attended else _LEAST_SECONDS
            if time.monotonic() - latest[0] < seconds:
                return latest[1]
        table = DeviceTable(self._farm.fleet.members())
        self._latest = time.monotonic(), table
        return table
