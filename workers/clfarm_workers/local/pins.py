"""The conda-forge packages that clfarm downloads, each pinned by file name and SHA-256."""

import platform
import sys
from pathlib import Path
from typing import NamedTuple

from clfarm.errors import FarmError

CHANNEL = "conda-forge"
FOLDER = Path(__file__).with_name("bundles")


class Pin(NamedTuple):
    subdir: str
    file_name: str
    size: int
    sha256: str


def read_pins(path: Path) -> list[Pin]:
    rows = (line.split() for line in path.read_text().splitlines() if not line.startswith("#"))
    return [Pin(subdir, name, int(size), sha256) for subdir, name, size, sha256 in rows]


def pins_for(bundle: str, title: str, folder: Path = FOLDER) -> list[Pin]:
    """A bundle's packages for this machine, with everything that they depend on."""
    machine = f"{sys.platform}-{platform.machine()}"
    path = folder / f"{bundle}.{machine}.txt"
    if not path.is_file():
        raise FarmError(
            f"clfarm cannot download {title} for {machine}",
            f"install {title} with the system's package manager, "
            "or name another farm with CLFARM_REDIS_URL and CLFARM_S3_URL",
        )
    return read_pins(path)
