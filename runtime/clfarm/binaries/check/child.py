"""One check, in a child of the application or the installer. Each message is a step done."""

from pathlib import Path
from typing import Any

import pyopencl as cl

from clfarm.binaries.binary import Binary
from clfarm.binaries.check import self_test
from clfarm.binaries.check.self_test_plan import PRINTED
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.binaries.loading import load
from clfarm.devices.discovery import family_name, opencl_devices
from clfarm.devices.driver_process import tell
from clfarm.devices.family import candidates
from clfarm.devices.macro_probe import predefined
from clfarm.pyopencl_private import REJECTIONS


def main(order: dict[str, Any]) -> None:
    """Check the best of the offered folders. Only the device can tell which that is."""
    found = (pair for pair in opencl_devices() if pair[1].id == order["fingerprint"])
    if not (pair := next(found, None)):
        raise SystemExit("the check cannot find the device")
    device, here = pair
    tell({"family": (own := family_name(device, here) or "")})
    offered = [FamilyFolder.read(Folder(Path(root)), name) for root, name in order["offered"]]
    parts = [part for part in offered if part]
    for family in candidates((part.family for part in parts), here, own)[:1]:
        part = next(part for part in parts if part.family == family)
        code, context = part.self_test(), cl.Context([device])
        tell({"key": part.key, "printed": PRINTED})
        served = Binary(here.driver.with_generic_code(code, {}) or code)
        try:
            program = load(context, [device], [served], here.driver)
        except cl.Error as error:
            if error.code not in (cl.status_code.INVALID_BINARY, *REJECTIONS):
                raise
            tell({"refused": str(error).partition("\n")[0]})
            return
        tell({"wrong": self_test.wrong_features(context, program)})
        for standard, names in part.macro_values().items():
            try:
                tell({f"macros {standard}": predefined(context, own, standard, names)})
            except ValueError:
                # Such as for a -cl-std that this driver lacks, which costs only those programs.
                continue
