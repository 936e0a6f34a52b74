"""Oclgrind: the binary is what it interprets, so there is nothing to finish."""

from clfarm.devices.drivers.oclgrind import Oclgrind
from clfarm.devices.fingerprint import Fingerprint
from clfarm_workers.drivers.plain import Toolchain


class OclgrindToolchain(Oclgrind, Toolchain):
    def runs_on_host(self, fingerprint: Fingerprint) -> bool:
        # Its one device has every type, the GPU's too.
        return True
