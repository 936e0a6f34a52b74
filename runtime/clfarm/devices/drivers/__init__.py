"""All that is special about a driver, one module each. An unknown driver gets `Driver` itself."""

from clfarm.devices.drivers.amd import Amd
from clfarm.devices.drivers.intel import Intel
from clfarm.devices.drivers.mesa import Mesa
from clfarm.devices.drivers.nvidia import Nvidia
from clfarm.devices.drivers.plain import Driver
from clfarm.devices.drivers.pocl import Pocl

__all__ = ["ALL", "NAMES", "Driver", "named", "recognise"]

_PLAIN = Driver()
ALL = (Nvidia(), Pocl(), Mesa(), Amd(), Intel(), _PLAIN)
NAMES = frozenset(driver.name for driver in ALL)


def recognise(platform: str) -> Driver:
    return next(driver for driver in ALL if platform.startswith(driver.platforms))


def named(name: str) -> Driver:
    return next((driver for driver in ALL if driver.name == name), _PLAIN)
