"""The OpenCL drivers of this machine, each with the variables that make a process see it alone."""

import glob
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from clfarm import settings
from clfarm.devices.icd import icd_files
from clfarm_workers import drivers
from clfarm_workers.local.tools import pocl_bundle, pocl_environment

_LIBRARIES = {"pocl": "libpocl", "mesa": "libRusticlOpenCL", "nvidia": "libnvidia-opencl"}


@cache
def library(name):
    """What the driver's .icd file holds, or None if the driver is not here."""
    if name == "oclgrind":
        return next(iter(glob.glob("/usr/lib*/oclgrind/liboclgrind-rt-icd.so")), None)
    if name == "intel":
        # The CPU runtime, which .ci/tools installs.
        return max(map(str, settings.tools().glob("intel-cpu-*/lib/libintelocl.so")), default=None)
    if name == "nvidia" and not _has_nvidia_card():
        return None
    for icd in icd_files(os.environ):
        if icd.endswith(".icd") and _LIBRARIES[name] in (text := Path(icd).read_text().strip()):
            return text
    if name == "pocl":
        return Path(icd_files(pocl_environment())[0]).read_text().strip()
    return None


def pocl_is_downloaded():
    return library("pocl").startswith(str(pocl_bundle().prefix))


def selector(name):
    """What `--device` takes. On an Intel CPU, "intel" is in the name of PoCL's device too."""
    return "intel(r) opencl" if name == "intel" else name


def need(name):
    if library(name) is None:
        pytest.skip(f"this machine has no {name} driver")


def need_offline(module):
    if drivers.named(module).offline_compiler(os.environ) is None:
        pytest.skip(f"this machine has no offline compiler for {module}")


def variables(folder, *names):
    """Make a vendors folder with those of the drivers that are here."""
    vendors = folder / f"vendors-{'-'.join(names)}"
    vendors.mkdir(parents=True, exist_ok=True)
    for name in filter(library, names):
        # Writing it again would look like a new driver to a running worker.
        if not (icd := vendors / f"{name}.icd").exists():
            icd.write_text(library(name) + "\n")
    # The CUDA toolkit's loader finds nothing in a folder whose name lacks a final slash.
    ending = "/" if names == ("nvidia",) else ""
    return {"OCL_ICD_VENDORS": f"{vendors}{ending}", "RUSTICL_ENABLE": "llvmpipe"}


def _has_nvidia_card():
    smi = shutil.which("nvidia-smi")
    return bool(smi) and subprocess.run([smi, "-L"], capture_output=True).returncode == 0
