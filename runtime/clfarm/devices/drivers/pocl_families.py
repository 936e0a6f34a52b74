"""PoCL's families: one for each x86-64 variant of one package.

PoCL refuses a binary of another variant, but checks neither its own version nor LLVM's.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

from clfarm.devices.conditions import FIELDS, Condition, equals, matches
from clfarm.devices.drivers.family_rules import FamilyRules, Fields

if TYPE_CHECKING:
    import pyopencl as cl

CHOICE = "POCL_KERNELLIB_NAME"


class Variant(NamedTuple):
    cpus: str
    """LLVM's names of the CPU, one of which the device reports, joined by `|`."""
    flags: str
    """What it needs, as Linux names it."""
    reach: str


VARIANTS = {
    "sse2": Variant("athlon64|x86-64", "sse2", "x86-64 CPUs without SSSE3"),
    "ssse3": Variant("core2", "ssse3 cx16", "early Core 2 and Atom"),
    "sse41": Variant("penryn", "sse4_1 cx16", "Penryn to Westmere, and Celerons without AVX"),
    "avx": Variant("sandybridge", "avx cx16 popcnt", "Sandy Bridge"),
    "avx_f16c": Variant("ivybridge", "avx cx16 popcnt f16c", "Ivy Bridge"),
    "avx_fma4": Variant("bdver1", "avx cx16 popcnt xop fma4", "AMD FX"),
    "avx2": Variant(
        "haswell",
        "avx avx2 cx16 popcnt abm f16c fma bmi1 bmi2",
        "Intel Core from Haswell on without AVX-512, and AMD Zen 1 to 3",
    ),
    "avx512": Variant(
        "skylake-avx512", "avx512f", "Intel Xeon and Core with AVX-512, and AMD Zen 4 and later"
    ),
}
_PACKAGE = ("platform", "platform_version", "driver", "system")


class PoclFamilies(FamilyRules):
    names = tuple(f"pocl:{name}" for name in VARIANTS)
    choice_variables = (CHOICE,)
    on_cpu = True
    cache_variables = ("POCL_CACHE_DIR",)

    def name(self, here: Fields, device: "cl.Device | None" = None) -> str | None:
        found = _reported(here)
        return found and f"pocl:{found[1]}"

    def shared(self, builder: Fields) -> dict[str, str]:
        kept = (*_PACKAGE, *(n for n in builder if n.startswith("env:") and n != f"env:{CHOICE}"))
        found = _reported(builder)
        target = found[0] if found else builder.get("target", "")
        return {name: builder.get(name, "") for name in kept} | {"target": target}

    def obstacle(self, name: str, built: Fields, here: Fields) -> str | None:
        then, now = self.shared(built), self.shared(here)
        if any(then[field] != now[field] for field in _PACKAGE):
            return f"the same package of {_package(built)}, and this is {_package(here)}"
        if then["target"] != now["target"]:
            return f"a device of the kind {then['target']}"
        return None

    def conditions(self, name: str, built: Fields) -> list[Condition]:
        return [equals(FIELDS[field], built.get(field, "")) for field in _PACKAGE]

    def members(self, name: str, built: Fields) -> dict[str, list[Condition]]:
        if not (variant := VARIANTS.get(name.removeprefix("pocl:"))):
            return {}
        target = self.shared(built)["target"]
        versions = (["", f"HSTR: {target}-{cpu}"] for cpu in variant.cpus.split("|"))
        return {name: [matches(FIELDS["device_version"], *versions)]}

    def reach(self, name: str, built: Fields) -> str:
        variant = VARIANTS.get(name.removeprefix("pocl:"))
        return f"{variant.reach if variant else name}; {_package(built)}"


def _reported(fields: Fields) -> tuple[str, str] | None:
    """The kind of device with its triple, and the variant. Only a distribution's build has one."""
    if "DISTRO" in fields.get("platform_version", ""):
        for name, variant in VARIANTS.items():
            version = fields.get("device_version", "")
            if match := re.search(rf"HSTR: (\S+-x86_64-\S+)-(?:{variant.cpus})\Z", version):
                return match[1], name
    return None


def _package(fields: Fields) -> str:
    llvm = re.search(r"LLVM [\w.]+", fields.get("platform_version", ""))
    return f"PoCL {fields.get('driver')}" + (f" with {llvm[0]}" if llvm else "")
