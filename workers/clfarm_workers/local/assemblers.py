"""Downloading assemblers in the command, where the user sees the progress.

The local farm's worker would otherwise download them, and say so only in its log.
"""

from collections.abc import Sequence

from clfarm import settings
from clfarm_farm.builds.device import Device
from clfarm_workers.local.connect import is_local, known_address


def fetch_assemblers(devices: Sequence[Device]) -> None:
    needed = {d.fingerprint.fields.get("assembler", ""): d.fingerprint for d in devices}
    if not any(needed) or settings.value("ptxas"):
        return
    if (address := known_address()) and is_local(address):
        from clfarm_workers import drivers
        from clfarm_workers.drivers.family_toolchain import AssemblingToolchain, Route

        for assembler, fingerprint in needed.items():
            if assembler and isinstance(driver := drivers.of(fingerprint), AssemblingToolchain):
                driver.executable(Route(assembler=assembler))
