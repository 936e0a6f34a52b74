"""Which of the farm's devices and families can serve an application's device."""

import time
from collections.abc import Sequence

from clfarm.devices.family import candidates, rules_of
from clfarm.devices.fingerprint import Fingerprint
from clfarm_farm.backend.connection import Farm
from clfarm_farm.builds.targets import Target, with_families

_FRESH_SECONDS = 1.0
# A worker that has just joined must not be missed, but a stranger's lookups must stay cheap.
_LEAST_SECONDS = 0.1


class DeviceTable:
    def __init__(self, targets: Sequence[Target]) -> None:
        self.targets = with_families(targets)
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
            seconds = _FRESH_SECONDS if target and target.has_workers else _LEAST_SECONDS
            if time.monotonic() - latest[0] < seconds:
                return latest[1]
        table = DeviceTable(self._farm.fleet.targets())
        self._latest = time.monotonic(), table
        return table
