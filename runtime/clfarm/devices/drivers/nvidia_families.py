"""NVIDIA's families: one for each architecture.

For CUDA, NVIDIA promises that a cubin runs on later drivers, and on a higher minor version of its
architecture. It promises nothing for OpenCL, so the compatibility check has the last word.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

from clfarm.devices.conditions import FIELDS, Condition, at_least, equals, fact
from clfarm.devices.drivers.family_rules import FamilyRules, Fields

if TYPE_CHECKING:
    import pyopencl as cl


class Architecture(NamedTuple):
    cards: str
    first_driver: int


# Tegra has no OpenCL, so its architectures are left out.
ARCHITECTURES = {
    50: Architecture("GeForce GTX 750, Quadro K620 to K2200, Tesla M10", 0),
    52: Architecture("GeForce GTX 900, Quadro M, Tesla M40 and M60", 0),
    60: Architecture("Tesla P100, Quadro GP100", 0),
    61: Architecture("GeForce GTX 10, Quadro P, Tesla P4 and P40", 0),
    70: Architecture("Tesla V100, Titan V", 0),
    75: Architecture("GeForce GTX 16 and RTX 20, Quadro RTX, T4", 0),
    80: Architecture("A100, A30", 450),
    86: Architecture("GeForce RTX 30, RTX A2000 to A6000, A10, A40", 455),
    89: Architecture("GeForce RTX 40, RTX Ada, L4, L40", 520),
    90: Architecture("H100, H200", 520),
    100: Architecture("B200, B300", 570),
    120: Architecture("GeForce RTX 50, RTX PRO Blackwell", 570),
}
# By an assembler's major version, the first driver that runs its code.
_FIRST_DRIVERS = {11: 450, 12: 525, 13: 580}
# A cubin holds only the card's code, and OpenCL fixes the size of each type of a 64-bit process.
_X86_64_SYSTEMS = ("linux x86_64", "win32 AMD64")
_MAJOR = fact("major architecture", "number", 0x4000)
_MINOR = fact("minor architecture", "number", 0x4001)


class NvidiaFamilies(FamilyRules):
    names = tuple(f"nvidia:sm_{number}" for number in ARCHITECTURES)
    printf_symbol = "vprintf"

    def name(self, here: Fields, device: "cl.Device | None" = None) -> str | None:
        if device is None:
            return None
        return f"nvidia:sm_{device.compute_capability_major_nv}{device.compute_capability_minor_nv}"

    def shared(self, builder: Fields) -> dict[str, str]:
        kept = ("platform", "vendor", "driver", "system")
        return {name: builder[name] for name in builder if name in kept or name.startswith("env:")}

    def obstacle(self, name: str, built: Fields, here: Fields) -> str | None:
        if _number(here.get("driver", "")) < (first := _first_driver(name, built)):
            return f"driver {first} or later, and this is {here.get('driver')}"
        if here.get("system") not in _systems(built):
            return f"the system {' or '.join(_systems(built))}"
        return None

    def conditions(self, name: str, built: Fields) -> list[Condition]:
        driver = at_least(FIELDS["driver"], _first_driver(name, built))
        return [driver, equals(FIELDS["system"], *_systems(built))]

    def members(self, name: str, built: Fields) -> dict[str, list[Condition]]:
        major = _number(name) // 10
        return {
            f"nvidia:sm_{major}{minor}": [equals(_MAJOR, major), equals(_MINOR, minor)]
            for minor in range(10)
        }

    def rank(self, name: str, built: Fields, own: str) -> tuple[int, ...] | None:
        """The nearest architecture, then a driver's own code, then the latest tools."""
        theirs, ours, assembler = _number(name), _number(own), built.get("assembler", "")
        # A driver's own cubin may use what only its very architecture has, as sm_90a does.
        if theirs == ours or (assembler and theirs // 10 == ours // 10 and theirs < ours):
            return ours - theirs, bool(assembler), -_number(built.get("driver", ""))
        return None

    def reach(self, name: str, built: Fields) -> str:
        known = ARCHITECTURES.get(_number(name))
        cards = known.cards if known else f"cards of {name.partition(':')[2]}"
        return f"{cards}; driver {_first_driver(name, built)} or later"


def _systems(built: Fields) -> tuple[str, ...]:
    system = built.get("system", "")
    return _X86_64_SYSTEMS if system in _X86_64_SYSTEMS else (system,)


def _first_driver(name: str, built: Fields) -> int:
    """The drivers of one branch, such as 580, share their compiler's major version."""
    builders = _number(built.get("driver", ""))
    if "assembler" not in built:
        return builders
    known = ARCHITECTURES.get(_number(name))
    first = _FIRST_DRIVERS.get(_number(built["assembler"]), builders)
    return max(first, known.first_driver if known else 0)


def _number(text: str) -> int:
    match = re.search(r"\d{1,9}", text)
    return int(match[0]) if match else 0
