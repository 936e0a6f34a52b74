"""What every machine must know of each driver. `clfarm_workers.drivers` has the workers' half."""

import importlib
from collections.abc import Iterable, Iterator
from functools import cache

from clfarm.devices.drivers.plain import Driver

__all__ = ["ALL", "NAMES", "PLAIN", "Driver", "named", "recognise"]

PLAIN = Driver()
NAMES = ("nvidia", "pocl", "mesa", "amd", "intel", "oclgrind", PLAIN.name)
"""Each has a module of that name, with a class of that name in title case."""


class _AllDrivers:
    """A driver's module is imported when a loop comes to it, as most lookups stop early."""

    def __iter__(self) -> Iterator[Driver]:
        return map(named, NAMES)


ALL: Iterable[Driver] = _AllDrivers()


def recognise(platform: str) -> Driver:
    return next(driver for driver in ALL if platform.startswith(driver.platforms))


def named(name: str) -> Driver:
    return _imported(name) if name in NAMES and name != PLAIN.name else PLAIN


@cache
def _imported(name: str) -> Driver:
    driver: Driver = getattr(importlib.import_module(f"{__name__}.{name}"), name.title())()
    return driver
