"""Compiling shim_driver.c, which makes one of this machine's drivers look like another."""

import json
import subprocess
from pathlib import Path

from tests.support import drivers
from tests.support.compiled import need_compiler

_SOURCE = Path(__file__).with_name("shim_driver.c")
INTEL = {"PLATFORM": "Intel(R) OpenCL Graphics", "VENDOR": "Intel", "DEVICE": "Intel(R) Graphics"}
AMD = {"PLATFORM": "AMD Accelerated Parallel Processing", "VENDOR": "AMD", "DEVICE": "gfx1030"}
RADEON = {
    "PLATFORM": "rusticl",
    "VENDOR": "AMD",
    "DEVICE": "AMD Radeon RX 6800 (radeonsi, navi21, ACO, DRM 3.61, 6.12.0)",
}


def shim(folder, real, source=_SOURCE, **macros):
    """The variables that make a process see this driver alone."""
    drivers.need(real)
    need_compiler()
    # A child may read the folder of a driver's library, so it holds nothing else.
    (own := folder / "shim").mkdir()
    macros["REAL"] = drivers.library(real)
    defines = [f"-D{name}={json.dumps(value, default=str)}" for name, value in macros.items()]
    library = own / "libshim.so"
    subprocess.run(["cc", "-shared", "-fPIC", *defines, source, "-ldl", "-o", library], check=True)
    (own / "shim.icd").write_text(f"{library}\n")
    return {"OCL_ICD_VENDORS": str(own), "RUSTICL_ENABLE": "llvmpipe"}
