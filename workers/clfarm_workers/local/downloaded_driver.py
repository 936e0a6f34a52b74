"""Whether the local farm runs on the downloaded PoCL. That is remembered while it is down."""

from collections.abc import Mapping

from clfarm import settings
from clfarm_workers.local.state import FarmFolder
from clfarm_workers.local.tools import pocl_bundle, pocl_environment

_MARK = "uses-downloaded-driver"


def remember_driver(folder: FarmFolder, environment: Mapping[str, str]) -> None:
    """Judge by a worker's environment: `clfarm env` may have put the driver there long before."""
    if environment.get("OCL_ICD_VENDORS", "").startswith(f"{settings.tools()}/pocl-"):
        (folder.path / _MARK).touch(0o600)
    else:
        (folder.path / _MARK).unlink(missing_ok=True)


def downloaded_variables(folder: FarmFolder) -> dict[str, str]:
    """What makes a process see the local worker's devices; empty if they are the system's."""
    downloaded = (folder.path / _MARK).exists() and pocl_bundle().installed()
    return pocl_environment() if downloaded else {}
