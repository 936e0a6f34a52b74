"""What every machine must know of each driver. `clfarm_workers.drivers` has the workers' half."""

from clfarm.devices.drivers.amd import Amd
from clfarm.devices.drivers.intel import Intel
from clfarm.devices.drivers.mesa import Mesa
from clfarm.devices.drivers.nvidia import Nvidia
from clfarm.devices.drivers.oclgrind import Oclgrind
from clfarm.devices.drivers.plain import Driver
from clfarm.devices.drivers.pocl import Pocl

__all__ = ["ALL", "NAMES", "PLAIN", "Driver", "named", "recognise"]

PLAIN = Driver()
ALL = (Nvidia(), Pocl(), Mesa(), Amd(), Intel(), Oclgrind(), PLAIN)
NAMES = frozenset(driver.name for driver in ALL)


def recognise(platform: str) -> Driver:
    return next(driver for driver in ALL if platform.startswith(driver.platforms))


def named(name: str) -> Driver:
    return next((driver for driver in ALL if driver.name == name), PLAIN)
