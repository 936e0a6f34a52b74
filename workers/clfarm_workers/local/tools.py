"""The servers and the CPU driver: from PATH if they are there, else downloaded once."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

from clfarm import settings
from clfarm.files import FileLock
from clfarm_workers.local.pins import FOLDER, pins_for

# The bucket is made through the second version of Garage's admin API.
_OLDEST = {"redis-server": (6, 2), "garage": (2, 0)}


class Bundle:
    """Packages that are installed together, in a folder named after their pins."""

    def __init__(self, name: str, title: str, pins_folder: Path = FOLDER) -> None:
        self._title = title
        self._pins = pins_for(name, title, pins_folder)
        digest = hashlib.sha256("".join(pin.sha256 for pin in self._pins).encode()).hexdigest()
        self.prefix = settings.tools() / f"{name}-{digest[:12]}"
        self._mark = self.prefix / "installed"

    def installed(self) -> bool:
        return self._mark.exists()

    def install(self) -> Path:
        """The bundle's folder. Only the first call on a machine uses the network."""
        if not self.installed():
            self.prefix.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.prefix.with_suffix(".lock")):
                if not self.installed():
                    self._download()
        return self.prefix

    def _download(self) -> None:
        from clfarm_workers.local.download import download

        # Packages have their folder written into them, so they cannot be moved into place.
        shutil.rmtree(self.prefix, ignore_errors=True)
        cache = self.prefix.with_suffix(".partial")
        download(self._title, self._pins, self.prefix, cache)
        shutil.rmtree(cache, ignore_errors=True)
        self._mark.touch()


def server_program(name: str) -> Path:
    """`redis-server` or `garage`. One on PATH that is too old is passed over."""
    found = shutil.which(name)
    # conda-forge's Garage 2.2 prints a commit in place of its version.
    if found and (_version(found) or _OLDEST[name]) >= _OLDEST[name]:
        return Path(found).absolute()
    return Bundle("servers", "Redis and Garage").install() / "bin" / name


def pocl_bundle() -> Bundle:
    return Bundle("pocl", "PoCL and its linker")


def pocl_environment() -> dict[str, str]:
    """The variables that make a process use the downloaded PoCL, and no other driver.

    PATH is left alone, as these are exported into people's shells: the pinned build runs the
    linker in its own folder.
    """
    return {"OCL_ICD_VENDORS": f"{pocl_bundle().install()}/etc/OpenCL/vendors/"}


def _version(program: str) -> tuple[int, ...]:
    try:
        printed = subprocess.run([program, "--version"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ()
    match = re.search(rb"(\d+)\.(\d+)\.\d+", printed)
    return tuple(map(int, match.groups())) if match else ()
