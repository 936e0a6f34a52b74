"""Fingerprints: the readable fields that decide whether a binary fits a device."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

from clfarm.devices import drivers
from clfarm.devices.drivers.plain import is_among
from clfarm.devices.gpu_details import gpu_details
from clfarm.hashing import sha256
from clfarm.system import host

if TYPE_CHECKING:
    import pyopencl as cl

ID_RECIPE = "clfarm fingerprint 1"
_VARIABLE = "env:"
CPU, GPU = 2, 4
_DETAILS = ("ip_version", "extensions", "compiler")
_SETS = {
    "instruction_set": "this CPU's instruction set differs",
    "extensions": "this device's extensions differ",
}
# x86 also lists mitigations and power features, which differ between like machines.
X86_INSTRUCTIONS = (
    *("sse*", "avx*", "amx*", "fma*", "bmi*", "sha*", "apx*", "xop*", "3dnow*", "ssse3", "pni"),
    *("mmx", "f16c", "aes", "vaes", "pclmulqdq", "vpclmulqdq", "gfni", "popcnt", "abm", "adx"),
    *("movbe", "tbm", "cx16", "cmov"),
)


class Identity(NamedTuple):
    """What OpenCL says of a device."""

    platform: str
    platform_version: str
    vendor: str
    device: str
    device_version: str
    driver: str
    type: int
    ip_version: str = ""
    extensions: str = ""
    compiler: str = ""
    """The last three are from `gpu_details`, and empty for most devices."""

    @classmethod
    def of(cls, device: "cl.Device") -> Self:
        names = (device.platform.name, device.platform.version, device.vendor, device.name)
        usual = (*names, device.version, device.driver_version, device.type)
        return cls(*usual, *gpu_details(device, names[0]))


@dataclass(frozen=True)
class Fingerprint:
    """One device with one driver version."""

    fields: dict[str, str]

    @classmethod
    def of_device(cls, device: "cl.Device") -> Self:
        """In this process."""
        return cls.of(Identity.of(device), os.environ)

    @classmethod
    def of(cls, identity: Identity, environ: Mapping[str, str]) -> Self:
        """The fingerprint of one of this machine's devices, in a process with this environment."""
        driver = drivers.recognise(identity.platform)
        kind = "gpu" if identity.type & GPU else "cpu" if identity.type & CPU else "other"
        fields = {
            "module": driver.name if driver.named_in_fingerprint else drivers.PLAIN.name,
            "platform": identity.platform,
            "platform_version": identity.platform_version,
            "vendor": identity.vendor,
            "device": driver.device_name(identity.device, identity.driver),
            "device_version": identity.device_version,
            "driver": identity.driver,
            "type": kind,
            "system": f"{sys.platform} {host.machine()}",
        }
        if kind == "cpu":
            fields["instruction_set"] = _instruction_set()
        if kind == "gpu":
            details = driver.details(identity.ip_version, identity.extensions, identity.compiler)
            fields |= {name: value for name, value in details.items() if value}
        fields = {name: " ".join(value.split()) for name, value in fields.items()}
        heeded = (name for name in environ if driver.heeds(name, gpu=kind == "gpu"))
        return cls(fields | {_VARIABLE + name: environ[name] for name in heeded})

    @cached_property
    def id(self) -> str:
        document = json.dumps([ID_RECIPE, self.fields], separators=(",", ":"), sort_keys=True)
        return sha256(document.encode())[:32]

    @property
    def driver(self) -> drivers.Driver:
        module = self.fields.get("module", "")
        plain = module == drivers.PLAIN.name
        return drivers.recognise(self.platform) if plain else drivers.named(module)

    @property
    def platform(self) -> str:
        return self.fields.get("platform", "")

    @property
    def device(self) -> str:
        return self.fields.get("device", "")

    @property
    def offline(self) -> bool:
        """Whether a compiler stands in for the device; such builds are never served."""
        return self.fields.get("type") == "offline"

    @property
    def is_family(self) -> bool:
        """Whether it stands for a family that the farm has no device of, such as `pocl:sse2`."""
        return self.fields.get("type") == "family"

    @property
    def on_windows(self) -> bool:
        return self.fields.get("system", "").startswith("win32")

    @property
    def variables(self) -> dict[str, str]:
        """The code-changing variables that are set."""
        named = (name for name in self.fields if name.startswith(_VARIABLE))
        return {name.removeprefix(_VARIABLE): self.fields[name] for name in named}

    @property
    def adds_options(self) -> bool:
        """Whether a variable hands the compiler options, which may define macros."""
        return any("-" in value for value in self.variables.values())

    def same_device(self, other: "Fingerprint", *, same_host: bool = False) -> bool:
        """Whether the two are one device, set up alike, before and after an upgrade of its driver.

        A host has one kind of CPU, so with `same_host` that may have any name.
        """
        one_cpu = same_host and self.fields.get("type") == other.fields.get("type") == "cpu"

        def identity(one: Fingerprint) -> object:
            maker = one.platform if one.driver is drivers.PLAIN else one.driver.name
            model = "" if one_cpu else one.driver.model(one.device)
            return maker, model, one.fields.get("system"), one.variables

        chips = {one.fields.get("ip_version") for one in (self, other)} - {None}
        # Versions of Intel's driver number the same chip in different ways.
        if len(chips) > 1 and self.fields.get("driver") == other.fields.get("driver"):
            return False
        return identity(self) == identity(other)

    def same_device_as_named(self, platform: str, device: str) -> bool:
        """`same_device` by these two names alone, which are all that a recording keeps."""
        module = drivers.PLAIN.name if platform != self.platform else self.fields.get("module", "")
        names = {"module": module, "platform": platform, "device": device}
        return self.same_device(Fingerprint(self.fields | names))

    def matches(self, text: str) -> bool:
        """The rule of `--device`."""
        text = text.lower()
        names = (self.fields.get(name, "") for name in ("platform", "vendor", "device", "module"))
        return self.id.startswith(text) or any(
            text in n.lower() for n in (*names, self.driver.name)
        )

    def differences(self, built: Self) -> list[str]:
        """How this differs from the fingerprint that something was built for."""
        then, now = built.fields, self.fields
        names = [n for n in then | now if now.get(n) != then.get(n)]
        if "driver" in names:
            # The other versions nearly always change with the driver's.
            names = ["driver", *(n for n in names if n != "driver" and not n.endswith("_version"))]
        return [_difference(name, then.get(name), now.get(name)) for name in names]


def _difference(name: str, then: str | None, now: str | None) -> str:
    label = name.removeprefix(_VARIABLE)
    if name in _DETAILS and (then is None or now is None):
        return f"{'the earlier' if then is None else 'this'} fingerprint has no {label}"
    if then is None:
        return f"{label}={now}, built without it"
    if now is None:
        return f"built with {label}={then}, which is not set here"
    if name in _SETS:
        old, new = set(then.split()), set(now.split())
        changes = [f"-{flag}" for flag in sorted(old - new)] + [f"+{f}" for f in sorted(new - old)]
        return f"{_SETS[name]} by {' '.join(changes)}"
    return f"{label} {then} is now {now}"


@cache
def _instruction_set() -> str:
    return host.instruction_set(lambda flag: is_among(flag, X86_INSTRUCTIONS))
