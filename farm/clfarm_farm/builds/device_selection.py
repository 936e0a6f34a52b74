"""From `--device`, `--offline` and `--family` to the farm's devices that they mean."""

from collections.abc import Sequence

from clfarm.devices import drivers
from clfarm.errors import FarmError, InputError
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.family_targets import family_targets
from clfarm_farm.builds.targets import Target, real_devices

NO_DEVICES = ("the farm has no devices", "start clfarm worker on a machine with one")
"""The cause and the remedy."""


def select_devices(
    targets: Sequence[Target],
    wanted: Sequence[str],
    offline: Sequence[str],
    families: Sequence[str],
) -> list[Device]:
    """The devices that match any of `wanted` (all, if it is empty), then the others named."""
    real = [target.device for target in real_devices(targets)]
    current = [target.device for target in _current(targets)]
    named = [offline_device(targets, text) for text in offline]
    named += family_devices(targets, families)
    chosen = [] if wanted else list(current)
    for text in wanted:
        matching = [device for device in current if device.fingerprint.matches(text)]
        matching = matching or [device for device in real if device.queue.startswith(text.lower())]
        if not matching and not any(device.fingerprint.matches(text) for device in named):
            known = ", ".join(device.title for device in current) or "none"
            raise FarmError(
                f"no device of the farm matches {text!r} (it has: {known})",
                "see clfarm devices, or start clfarm worker on a machine with that device",
            )
        chosen += matching
    if not chosen and not named:
        raise FarmError(*NO_DEVICES)
    return _distinct([*chosen, *named])


def family_devices(targets: Sequence[Target], texts: Sequence[str]) -> list[Device]:
    """The devices that stand for these families. A real one may be among them."""
    # The oldest architecture's front end uses nothing that a later one lacks.
    ranked = sorted(
        _current(targets),
        key=lambda one: (not one.has_workers, one.device.claim.order if one.device.claim else ()),
    )
    builders = [target.device for target in ranked]
    return _distinct([one for text in texts for one in family_targets(builders, text)])


def offline_device(targets: Sequence[Target], text: str) -> Device:
    vendor, _, name = text.lower().partition(":")
    if not (tool := drivers.named(vendor).offline_tool) or not name:
        examples = (f"{d.name}:{d.offline_example}" for d in drivers.ALL if d.offline_tool)
        raise InputError(f"{text!r} is not an offline target", f"write {' or '.join(examples)}")
    compilers = [
        device
        for device, expected, _ in sorted(targets, key=lambda one: not one.has_workers)
        if expected and device.targets and device.fingerprint.driver.name == vendor
    ]
    for compiler in compilers:
        if name in compiler.targets:
            return compiler.for_target(name)
    if compilers:
        known = ", ".join(compilers[0].targets)
        raise FarmError(f"no worker can build for {text}", f"choose one of {known}")
    raise FarmError(
        f"no worker offers {vendor} targets",
        f"install {tool} on a worker's machine, and restart that worker",
    )


def _current(targets: Sequence[Target]) -> list[Target]:
    real = real_devices(targets)
    # A farm that was just reindexed expects nothing, yet can answer from its builds.
    return [target for target in real if target.expected] or real


def _distinct(devices: Sequence[Device]) -> list[Device]:
    return list({device.fingerprint.id: device for device in devices}.values())
