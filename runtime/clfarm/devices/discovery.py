"""This machine's fingerprints, on any system. Drivers load in a child, since one may crash."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clfarm.devices.fingerprint import Fingerprint, Identity
from clfarm.devices.icd import icd_files, library_of

if TYPE_CHECKING:
    import pyopencl as cl

_TIMEOUT = 60
# Drivers print to stdout too.
_MARK = "clfarm-device "
# An application may have put clfarm on its path by hand.
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as child; child.main()"


class Discovered(NamedTuple):
    fingerprints: list[Fingerprint]
    problems: list[str]


def discover(environ: Mapping[str, str]) -> Discovered:
    """The distinct devices, as an application with this environment would see them."""
    if not _has_interpreter():
        # Starting sys.executable would start the application again.
        return Discovered(_distinct([one for _, one in opencl_devices()]), [])
    found, problem = _ask(environ)
    problems = [f"the OpenCL drivers cannot list their devices: {problem}"] if problem else []
    if problem and sys.platform == "linux":
        found, blamed = _ask_each(environ, found)
        problems = blamed or problems
    return Discovered(_distinct(found), problems)


def main() -> None:
    for _, fingerprint in opencl_devices():
        print(f"\n{_MARK}{json.dumps(fingerprint.fields)}", flush=True)
    # Unloading a driver takes time, and is one more chance to crash.
    os._exit(0)


def opencl_devices() -> Iterator[tuple[cl.Device, Fingerprint]]:
    """This loads every driver into the calling process."""
    import pyopencl as cl

    # A loader with no platform, or a platform with no device, says so with an error.
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                for device in platform.get_devices():
                    yield device, Fingerprint.of(Identity.of(device), os.environ)


def _has_interpreter() -> bool:
    """Not in a frozen application, nor in a program that embeds Python."""
    frozen = getattr(sys, "frozen", False) or "__compiled__" in globals()
    return not frozen and Path(sys.executable or "").name.lower().startswith(("python", "pypy"))


def _ask(environ: Mapping[str, str]) -> tuple[list[Fingerprint], str | None]:
    """What a child found, and why it did not get to the end."""
    try:
        child = subprocess.run(
            [sys.executable, "-c", _CHILD, *map(os.path.abspath, sys.path)],
            env={**environ, "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired:
        return [], f"there was no answer in {_TIMEOUT} s"
    lines = child.stdout.decode(errors="replace").splitlines()
    found = [Fingerprint(json.loads(s[len(_MARK) :])) for s in lines if s.startswith(_MARK)]
    if not (status := child.returncode):
        return found, None
    ending = f"died of signal {-status}" if status < 0 else f"exited with status {status}"
    last_words = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
    return found, ": ".join([f"the process {ending}", *last_words])


def _ask_each(
    environ: Mapping[str, str], found: list[Fingerprint]
) -> tuple[list[Fingerprint], list[str]]:
    """One child per driver, so that a broken one costs only its own devices."""
    problems = []
    with tempfile.TemporaryDirectory(prefix="clfarm-") as vendors:
        alone = {name: value for name, value in environ.items() if name != "OCL_ICD_FILENAMES"}
        for icd in icd_files(environ):
            with contextlib.suppress(OSError):
                Path(vendors, "driver.icd").write_text(f"{library_of(icd)}\n")
                own, problem = _ask(alone | {"OCL_ICD_VENDORS": vendors})
                found = found + own
                if problem:
                    problems.append(f"the driver of {icd} cannot list its devices: {problem}")
    return found, problems


def _distinct(fingerprints: list[Fingerprint]) -> list[Fingerprint]:
    return list({fingerprint.id: fingerprint for fingerprint in fingerprints}.values())
