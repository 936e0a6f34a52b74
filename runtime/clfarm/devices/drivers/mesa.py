"""Mesa's Rusticl, whose machine code travels as entries of its shader cache."""

import contextlib
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clfarm.devices.drivers.plain import Driver

CACHE = "mesa_shader_cache"
ENTRY = r"[0-9a-f]{2}/[0-9a-f]{38,62}"
# As in "AMD Radeon (navi21, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64)".
_LINUX_VERSION = r", DRM [\d.]+(?:, [^)]*)?"
# During Mesa 24, Rusticl began to refuse a binary whose header has any other name.
_EARLY_VERSIONS = ("22.", "23.")
_CACHE_VARIABLES = ("MESA_SHADER_CACHE_DIR", "MESA_GLSL_CACHE_DIR", "XDG_CACHE_HOME")
_CACHES_IN_HOME = ".cache"


class Mesa(Driver):
    name = "mesa"
    platforms = ("rusticl",)
    named_in_fingerprint = True
    code_variables = (
        "RUSTICL_FEATURES",
        "RUSTICL_CL_VERSION",
        "RUSTICL_DEVICE_TYPE",
        "GALLIVM_PERF",
        "LP_NATIVE_VECTOR_WIDTH",
        "GALLIUM_OVERRIDE_CPU_CAPS",
        "AMD_DEBUG",
    )
    keeps_cache = True

    def device_name(self, reported: str, driver_version: str) -> str:
        early = driver_version.startswith(_EARLY_VERSIONS)
        return re.sub(_LINUX_VERSION, "", reported) if early else reported

    def names(self, device: str, driver_version: str) -> list[list[str]]:
        shortened = driver_version.startswith(_EARLY_VERSIONS) and device.endswith(")")
        return [[device], *[[f"{device[:-1]}, DRM ", ")"]] * shortened]

    def model(self, device: str) -> str:
        # "Radeon (navi21, LLVM 15.0.6)" became "Radeon (radeonsi, navi21, ACO)".
        return re.sub(rf"{_LINUX_VERSION}|radeonsi, |(?:, )?\b(?:LLVM [\w.]+|ACO\b)", "", device)

    def prepare(self, extras: bytes, environ: Mapping[str, str]) -> None:
        """Add the entries to the user's cache. Without one, the first launch just compiles."""
        import zipfile

        with zipfile.ZipFile(io.BytesIO(extras)) as archive:
            names = list(filter(re.compile(ENTRY).fullmatch, archive.namelist()))
            for path, name in ((f"{c}/{name}", name) for c in _caches(environ) for name in names):
                if not os.path.lexists(path):
                    with contextlib.suppress(OSError):
                        _add(path, archive.read(name))

    def load_steps(self, code: bytes, extras: bytes) -> dict[str, Any]:
        """Each entry's name, and where its bytes lie in the extras. Workers compress none."""
        import zipfile

        entries = []
        with contextlib.suppress(zipfile.BadZipFile, ValueError):
            archive = zipfile.ZipFile(io.BytesIO(extras))
            for entry in (one for one in archive.infolist() if re.fullmatch(ENTRY, one.filename)):
                start = extras.index(archive.read(entry), entry.header_offset)
                entries.append([entry.filename, start, entry.file_size])
        return {"cache_entries": entries}

    def load_rules(self) -> dict[str, Any]:
        return {"cache": {"variables": _CACHE_VARIABLES, "home": _CACHES_IN_HOME, "name": CACHE}}


def _caches(environ: Mapping[str, str]) -> list[Path]:
    """The cache folders that Mesa could be using; it has made its own by now."""
    for variable in _CACHE_VARIABLES:
        if environ.get(variable):
            return [Path(environ[variable], CACHE)]
    import pwd

    # Mesa 22.3 asks the password database and ignores HOME.
    homes = {environ.get("HOME", "/")}
    with contextlib.suppress(KeyError):
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    return [path for home in homes if os.path.isdir(path := Path(home, _CACHES_IN_HOME, CACHE))]


def _add(path: str, data: bytes) -> None:
    """Unlike a rename, a link cannot replace an entry that has appeared meanwhile."""
    os.makedirs(folder := os.path.dirname(path), exist_ok=True)
    partial = f"{folder}/{os.urandom(6).hex()}.partial"
    try:
        with open(partial, "wb") as file:
            file.write(data)
        os.link(partial, path)
    finally:
        os.unlink(partial)
