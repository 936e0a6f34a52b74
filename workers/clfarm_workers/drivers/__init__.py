"""What only a worker must know of each driver: confining it, finishing, and reading resources."""

from collections.abc import Mapping

from clfarm.devices.fingerprint import Fingerprint
from clfarm_workers.drivers.amd import AmdToolchain
from clfarm_workers.drivers.intel import IntelToolchain
from clfarm_workers.drivers.mesa import MesaToolchain
from clfarm_workers.drivers.nvidia import NvidiaToolchain
from clfarm_workers.drivers.oclgrind import OclgrindToolchain
from clfarm_workers.drivers.plain import Toolchain
from clfarm_workers.drivers.pocl import PoclToolchain

__all__ = ["ALL", "Toolchain", "code_variables", "named", "of"]

ALL = (
    *(NvidiaToolchain(), PoclToolchain(), MesaToolchain()),
    *(AmdToolchain(), IntelToolchain(), OclgrindToolchain(), Toolchain()),
)


def named(name: str) -> Toolchain:
    return next((toolchain for toolchain in ALL if toolchain.name == name), ALL[-1])


def of(fingerprint: Fingerprint) -> Toolchain:
    return named(fingerprint.driver.name)


def code_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Those of these variables that change some driver's code."""
    return {name: environ[name] for name in environ if any(one.heeds(name) for one in ALL)}
