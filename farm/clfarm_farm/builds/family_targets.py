"""From `--family` to the devices that stand for those families."""

from collections.abc import Sequence

from clfarm.devices.family import MODULES, rules_of
from clfarm.errors import FarmError, InputError
from clfarm_farm.builds.device import Device


def check_family(text: str) -> str:
    """The text as families are named, if some farm could have such a family."""
    module, colon, variant = (text := text.strip().lower()).partition(":")
    if module not in MODULES or (colon and not variant):
        raise InputError(
            f"{text!r} names no family",
            "write nvidia, pocl, or one such as nvidia:sm_86 or pocl:avx2; other drivers have none",
        )
    return text


def family_targets(devices: Sequence[Device], text: str) -> list[Device]:
    """One for each family. Of the real devices that can build for a family, the first does."""
    module, _, variant = (text := check_family(text)).partition(":")
    builders = [one for one in devices if one.fingerprint.driver.name == module]
    found: dict[object, Device] = {}
    for device in builders:
        own = [device] if device.families and device.family not in device.families else []
        for target in (*map(device.for_family, device.families), *own):
            found.setdefault(_identity(target), target)
    if chosen := [one for one in found.values() if not variant or one.family == text]:
        return chosen
    if known := dict.fromkeys(one.family or "" for one in found.values()):
        raise FarmError(f"no worker can build for {text}", f"choose one of {', '.join(known)}")
    if builders:
        raise FarmError(
            f"the farm's {module} workers can build only for their own devices",
            "check a worker's log and its CLFARM_PTXAS, or upgrade clfarm there"
            if module == "nvidia"
            else "upgrade clfarm on a worker, and install a Linux distribution's x86-64 PoCL there",
        )
    raise FarmError(
        f"family {text} needs a worker with that driver, and the farm has none",
        "start clfarm worker on a machine that has it",
    )


def _identity(target: Device) -> object:
    """An assembled family is one, whichever driver's front end it is made with."""
    rules, fields = rules_of(target.fingerprint), target.fingerprint.fields
    shared = rules.shared(fields) if rules else {}
    if "assembler" in fields:
        del shared["driver"]
    return target.family, tuple(sorted(shared.items()))
