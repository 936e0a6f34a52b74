"""This machine's fingerprints, on any system. Drivers load in a child, since one may crash."""

from __future__ import annotations

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clfarm.devices.driver_process import has_interpreter, run_main, tell
from clfarm.devices.family import rules_of
from clfarm.devices.fingerprint import Fingerprint
from clfarm.devices.icd import icd_files, library_of

if TYPE_CHECKING:
    import pyopencl as cl

_TIMEOUT = 60
_Found = list[tuple[Fingerprint, str | None]]


class Discovered(NamedTuple):
    fingerprints: list[Fingerprint]
    problems: list[str]
    families: dict[str, str]
    """By fingerprint, the family of each device that has one."""


def discover(environ: Mapping[str, str]) -> Discovered:
    """The distinct devices, as an application with this environment would see them."""
    if not has_interpreter():
        # Starting sys.executable would start the application again.
        return _distinct([(one, family_name(device, one)) for device, one in opencl_devices()], [])
    found, problem = _ask(environ)
    problems = [f"the OpenCL drivers cannot list their devices: {problem}"] if problem else []
    if problem and sys.platform == "linux":
        found, blamed = _ask_each(environ, found)
        problems = blamed or problems
    return _distinct(found, problems)


def main(order: None) -> None:
    for device, fingerprint in opencl_devices():
        tell([fingerprint.fields, family_name(device, fingerprint)])


def opencl_devices() -> Iterator[tuple[cl.Device, Fingerprint]]:
    """This loads every driver into the calling process."""
    import pyopencl as cl

    # A loader with no platform, or a platform with no device, says so with an error.
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                for device in platform.get_devices():
                    yield device, Fingerprint.of_device(device)


def family_name(device: cl.Device, fingerprint: Fingerprint) -> str | None:
    rules = rules_of(fingerprint)
    return rules.name(fingerprint.fields, device) if rules else None


def _ask(environ: Mapping[str, str]) -> tuple[_Found, str | None]:
    """What a child found, and why it did not get to the end."""
    heard = run_main(__name__, environ, _TIMEOUT)
    return [(Fingerprint(fields), family) for fields, family in heard.messages], heard.problem


def _ask_each(environ: Mapping[str, str], found: _Found) -> tuple[_Found, list[str]]:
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


def _distinct(found: _Found, problems: list[str]) -> Discovered:
    fingerprints = list({fingerprint.id: fingerprint for fingerprint, _ in found}.values())
    return Discovered(fingerprints, problems, {one.id: family for one, family in found if family})
