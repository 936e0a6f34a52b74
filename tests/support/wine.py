"""Windows programs under Wine, as `.ci/wine` has set it up."""

import shutil
from pathlib import Path

from clfarm import settings

ROOT = Path(__file__).resolve().parents[2]
COMPILER = "x86_64-w64-mingw32-gcc"
VENDORS_KEY = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"
FOLDER = settings.tools() / "wine"
READY = FOLDER / "ready"


def missing_program():
    return next((name for name in ("wine", COMPILER) if not shutil.which(name)), None)


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def variables(prefix):
    folders = ("python", "python/Library/bin", "intel")
    return {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        # Wine's own OpenCL.dll would pass the calls on to Linux's drivers.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=;opencl=n",
        "WINEPATH": ";".join(windows_path(FOLDER / name) for name in folders),
    }
