"""The drivers that an OpenCL loader on Linux would find."""

import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path


def icd_files(environ: Mapping[str, str]) -> list[str]:
    """The drivers that an application's loader would find: `.icd` files, or else libraries."""
    # `clfarm run` names its layer as a driver too, and that one has no platform.
    skipped = {"", *environ.get("OPENCL_LAYERS", "").split(os.pathsep)}
    named = [n for n in environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if n not in skipped]
    system = environ.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors"
    if vendors := environ.get("OCL_ICD_VENDORS"):
        if not os.path.isdir(vendors):
            beside = os.path.join(system, vendors)
            return [*named, beside if os.path.isfile(beside) else vendors]
        folders = [vendors]
    else:
        folders = [system, f"{sys.prefix}/etc/OpenCL/vendors"]
        if (spec := importlib.util.find_spec("pyopencl")) and spec.origin:
            folders.append(f"{os.path.dirname(spec.origin)}/.libs")
    return named + [os.path.abspath(p) for f in folders for p in sorted(Path(f).glob("*.icd"))]


def library_of(icd: str) -> str:
    if not icd.endswith(".icd"):
        return os.path.abspath(icd) if os.sep in icd else icd
    name = Path(icd).read_text(errors="replace").strip().partition("\n")[0]
    beside = os.path.join(os.path.dirname(os.path.abspath(icd)), name)
    return beside if os.path.isfile(beside) else name
