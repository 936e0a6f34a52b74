"""Finding, describing and proving devices. Runs in a child."""

import contextlib
import re
from functools import cache

import numpy as np
import psutil
import pyopencl as cl

from clfarm import pyopencl_private as private
from clfarm.devices.discovery import family_name, opencl_devices
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.sizes import padded
from clfarm_farm.builds.device import Device, Limits
from clfarm_workers import drivers
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.sandbox.native import system

TEST_KERNEL = (
    "kernel void clfarm_test(global int *o) { o[get_global_id(0)] = 7 * get_global_id(0); }"
)
_C_VERSIONS = ("1.0", "1.1", "1.2", "2.0")


class DeviceGone(Exception):
    """No device has the fingerprint that the worker knew."""


def find(fingerprint_id: str) -> tuple[cl.Device, Fingerprint]:
    for device, fingerprint in opencl_devices():
        if fingerprint.id == fingerprint_id:
            return device, fingerprint
    raise DeviceGone


@cache
def prepare_to_finish() -> None:
    """Before the driver is loaded, when it is not yet known which it is."""
    for driver in drivers.ALL:
        driver.prepare_to_finish()


@cache
def open_device(
    fingerprint_id: str, *, compiles: bool
) -> tuple[cl.Device, Fingerprint, cl.Context]:
    """All the tasks of a shared child get the same context."""
    device, fingerprint = find(fingerprint_id)
    context = cl.Context([device])
    if compiles:
        # A compiler loads on first use, which is no part of a program's compile time.
        private.build(private.from_source(context, TEST_KERNEL), b"")
    return device, fingerprint, context


def survey(reporter: ReportFile) -> None:
    before = _libraries()
    for device, fingerprint in opencl_devices():
        finishing, family = drivers.of(fingerprint).finishing, family_name(device, fingerprint)
        found = Device(fingerprint, limits(device, fingerprint), finishing=finishing, family=family)
        reporter.report.devices.append(found)
    # The C library's folder holds what the driver and its linker load later.
    libc = {path for path in before if re.search(r"/(libc|ld-linux.*|ld-musl.*)\.so", path)}
    reporter.report.libraries = sorted(_libraries() - before | libc)


def prove(fingerprint_id: str) -> None:
    context = cl.Context([find(fingerprint_id)[0]])
    program = private.from_source(context, TEST_KERNEL)
    private.build_with_log(program, b"", context.devices)
    queue = cl.CommandQueue(context)
    answer = np.zeros(64, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, answer.nbytes)
    kernel = program.all_kernels()[0]
    kernel.set_arg(0, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, answer.shape, None)
    cl.enqueue_copy(queue, answer, buffer)
    if list(answer) != list(range(0, 7 * 64, 7)):
        raise ValueError("the test kernel gave a wrong answer")


def limits(device: cl.Device, fingerprint: Fingerprint) -> Limits:
    usual = Limits(
        device.max_work_group_size,
        padded(device.max_work_item_sizes),
        device.local_mem_size,
        device.max_constant_buffer_size,
        tuple(device.extensions.split()),
        _c_versions(device),
    )
    return drivers.of(fingerprint).limits(device, usual)


def _c_versions(device: cl.Device) -> tuple[str, ...]:
    newest = re.search(r"\d\.\d", device.opencl_c_version)
    versions = {version for version in _C_VERSIONS if newest and version <= newest[0]}
    with contextlib.suppress(cl.Error, AttributeError):
        numbers = [entry.version for entry in device.opencl_c_all_versions]
        versions |= {f"{number >> 22}.{number >> 12 & 0x3FF}" for number in numbers}
    return tuple(sorted(versions))


def _libraries() -> set[str]:
    paths = (mapping.path for mapping in psutil.Process().memory_maps())
    return {path for path in paths if re.fullmatch(system.LIBRARY, path)}
