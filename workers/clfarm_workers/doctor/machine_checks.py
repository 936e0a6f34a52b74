"""Checks of this machine: its drivers and devices, and what a worker needs of the system."""

import glob
import os
import sys
from collections.abc import Iterator, Mapping

from clfarm import settings
from clfarm.binaries.check.saved_checks import CheckResults
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.devices.icd import icd_files
from clfarm.system import IS_SUPPORTED
from clfarm_farm.builds.device import Device
from clfarm_workers import drivers
from clfarm_workers.doctor.finding import Check

_NO_SECCOMP = Check(
    "seccomp",
    "warning",
    "not available, so on a worker here a trial could open sockets",
    "use x86-64 or 64-bit Arm Linux, with seccomp enabled",
)
_UNCONFINED = Check(
    "confinement",
    "warning",
    "Windows has no Landlock, so on a worker here a program could read the worker's files",
    "run a worker under an account of its own, for submitters whom you trust",
)
_DRIVER_REMEDY, _DEVICE_REMEDY, _NO_DRIVER_REMEDY = (
    (
        "reinstall that driver",
        "install the card's driver from its vendor, and check it in the Device Manager",
        "install the card's driver, or Intel's CPU runtime; submitting needs no driver",
    )
    if sys.platform == "win32"
    else (
        "reinstall that driver, or remove its .icd file",
        "check the kernel module, and that you may open the device's files in /dev",
        "install the vendor's driver, or let `clfarm up` download PoCL; submitting needs no driver",
    )
)


def check_machine(*, downloaded: bool) -> tuple[list[Check], list[Device]]:
    """The checks, and the devices as an application started from here would see them.

    `downloaded` says whether the local farm has a driver of its own.
    """
    if not IS_SUPPORTED:
        return [Check("drivers", "warning", "drivers are checked only on Linux and Windows")], []
    from clfarm_workers.builder import probe

    files = icd_files(os.environ)
    survey = probe.find_as_application(os.environ, prove=True)
    devices = survey.devices
    checks = [
        _drivers(files),
        *_devices(devices, survey.problems, any_driver=bool(files)),
        *(check for device in devices for check in _family(device)),
        *(c for one in drivers.ALL if one.needs_linker for c in _linker(one.name, files, devices)),
        *_confinement(),
        _variables(drivers.code_variables(os.environ)),
    ]
    if downloaded and not devices:
        finding = "applications started from this shell do not see the downloaded PoCL"
        checks[0] = Check("drivers", "warning", finding, 'run eval "$(clfarm env)"')
    return checks, devices


def _drivers(files: list[str]) -> Check:
    if files:
        return Check("drivers", "ok", ", ".join(files))
    return Check("drivers", "warning", "this machine has no OpenCL driver", _NO_DRIVER_REMEDY)


def _devices(devices: list[Device], problems: list[str], *, any_driver: bool) -> Iterator[Check]:
    for device in devices:
        driver = f"{device.fingerprint.platform} {device.fingerprint.fields['driver']}"
        yield Check("devices", "ok", f"{device.title} ({driver}) runs a test kernel")
    for problem in problems:
        yield Check("devices", "failed", problem, _DRIVER_REMEDY)
    if any_driver and not devices and not problems:
        yield Check("devices", "warning", "no driver offers a device", _DEVICE_REMEDY)


def _family(device: Device) -> Iterator[Check]:
    if not (family := device.claim):
        return
    if not settings.enabled("families", default=True):
        finding = f"{device.title} belongs to family {family.name}, but families are turned off"
        yield Check(
            "family", "warning", finding, "unset CLFARM_FAMILIES to use the family's binaries"
        )
        return
    yield Check("family", "ok", f"{device.title} belongs to family {family.name}")
    results = CheckResults.read(device.fingerprint).by_key
    for part in FamilyFolder.find(Folder.searched()):
        if (result := results.get(part.key)) and result.problem:
            finding = f"family {part.family.name} in {part.folder.root} fails"
            finding += f" the compatibility check: {result.problem}"
            remedy = "run `clfarm install` to check again, with --build-missing to compile here"
            yield Check("family", "warning", finding, remedy)


def _linker(module: str, files: list[str], devices: list[Device]) -> Iterator[Check]:
    """Builds of a driver look for it in different places, so the test kernel decides."""
    if any(device.fingerprint.driver.name == module for device in devices):
        yield Check("linker", "ok", f"{module} can link its kernels")
    elif any(module in os.path.basename(file) for file in files):
        folders = map(glob.escape, os.get_exec_path())
        if not any(glob.glob(f"{folder}/{name}") for folder in folders for name in ("ld", "*-ld")):
            finding = f"{module} runs no kernel, and PATH holds no linker"
            yield Check("linker", "failed", finding, "install binutils, or put its ld on PATH")


def _confinement() -> list[Check]:
    if sys.platform == "win32":
        return [_UNCONFINED]
    from clfarm_workers.sandbox import landlock, seccomp

    return [_landlock(landlock.version()), *[_NO_SECCOMP] * (not seccomp.available())]


def _landlock(version: int) -> Check:
    if version:
        return Check("landlock", "ok", f"version {version} confines compilers")
    finding = "not available, so on a worker here a program could read the worker's files"
    return Check("landlock", "warning", finding, "use Linux 5.19 or later, with Landlock enabled")


def _variables(heeded: Mapping[str, str]) -> Check:
    if not heeded:
        return Check("variables", "ok", "no variable that changes a driver's code is set")
    finding = f"this machine can use only binaries built with the same {', '.join(sorted(heeded))}"
    remedy = "unset these variables, or start a worker with --driver-env NAME for each"
    return Check("variables", "warning", finding, remedy)
