"""What a farm builds for."""

from collections.abc import Iterable
from typing import NamedTuple

from clfarm_farm.builds.device import Device


class Target(NamedTuple):
    """A device, a family or an offline compiler, and the state of the queue that builds for it."""

    device: Device
    expected: bool
    has_workers: bool


def real_devices(targets: Iterable[Target]) -> list[Target]:
    return [target for target in targets if not target.device.fingerprint.offline]


def with_families(targets: Iterable[Target]) -> dict[str, Target]:
    """The real devices and their families, by fingerprint."""
    # Several devices may build for one family. The last here wins.
    ranked = sorted(real_devices(targets), key=lambda one: (one.has_workers, one.expected))
    return {
        device.fingerprint.id: target._replace(device=device)
        for target in ranked
        for device in target.device.with_families
    }
