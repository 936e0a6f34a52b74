"""What every machine must know of each driver. `clfarm_workers.drivers` has the workers' half."""

from collections.abc import Iterable, Iterator
from functools import cache

from clfarm.devices.drivers.plain import Driver

__all__ = ["ALL", "NAMES", "PLAIN", "Driver", "named", "recognise"]

PLAIN = Driver()
NAMES = ("nvidia", "pocl", "mesa", "amd", "intel", "oclgrind", PLAIN.name)


class _AllDrivers:
    """A driver's module is imported when a loop comes to it, as most lookups stop early."""

    def __iter__(self) -> Iterator[Driver]:
        return map(named, NAMES)


ALL: Iterable[Driver] = _AllDrivers()


def recognise(platform: str) -> Driver:
    return next(driver for driver in ALL if platform.startswith(driver.platforms))


def named(name: str) -> Driver:
    return _imported(name) if name in NAMES else PLAIN


@cache
def _imported(name: str) -> Driver:
    """By import statements, since tools that freeze an application find modules only by those."""
    match name:
        case "nvidia":
            from clfarm.devices.drivers.nvidia import Nvidia

            return Nvidia()
        case "pocl":
            from clfarm.devices.drivers.pocl import Pocl

            return Pocl()
        case "mesa":
            from clfarm.devices.drivers.mesa import Mesa

            return Mesa()
        case "amd":
            from clfarm.devices.drivers.amd import Amd

            return Amd()
        case "intel":
            from clfarm.devices.drivers.intel import Intel

            return Intel()
        case "oclgrind":
            from clfarm.devices.drivers.oclgrind import Oclgrind

            return Oclgrind()
    return PLAIN
