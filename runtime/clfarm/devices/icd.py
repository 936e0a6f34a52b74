"""The drivers that an OpenCL loader would find."""

import os
from collections.abc import Mapping
from pathlib import Path

from clfarm.system import host


def icd_files(environ: Mapping[str, str]) -> list[str]:
    """The drivers that an application's loader would find: `.icd` files, or else libraries."""
    # `clfarm run` names its layer as a driver too, and that one has no platform.
    skipped = {"", *environ.get("OPENCL_LAYERS", "").split(os.pathsep)}
    named = [n for n in environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if n not in skipped]
    return named + host.registered_drivers(environ)


def library_of(icd: str) -> str:
    if not icd.endswith(".icd"):
        return os.path.abspath(icd) if os.sep in icd else icd
    name = Path(icd).read_text(errors="replace").strip().partition("\n")[0]
    beside = os.path.join(os.path.dirname(os.path.abspath(icd)), name)
    return beside if os.path.isfile(beside) else name
