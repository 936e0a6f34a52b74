"""What the usual names and versions leave out about an Intel or AMD GPU.

The hook imports this module, so it keeps to Python 3.8. The layer's gpu_details.c gives the same
answers.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any

_GPU = 4
DEVICE_IP_VERSION_INTEL = 0x4250
AMD_COMPILER = "libamd_comgr"


def gpu_details(device: Any, platform: str) -> tuple[str, str, str]:
    """The last fields of an `Identity`, asked in the process that has loaded the driver."""
    if platform.startswith("Intel") and device.type & _GPU:
        return _ip_version(device), device.extensions, ""
    if platform.startswith("AMD Accelerated") and device.type & _GPU:
        return "", "", _loaded_files(AMD_COMPILER)
    return "", "", ""


def _ip_version(device: Any) -> str:
    """PyOpenCL refuses a query that it does not know, and an old driver refuses this one."""
    import ctypes

    from .. import pyopencl_private as private

    version = ctypes.c_uint32()
    asked = ctypes.c_void_p(device.int_ptr), DEVICE_IP_VERSION_INTEL, ctypes.c_size_t(4)
    with contextlib.suppress(private.UnknownPyOpenCLError):
        if not private.loader().clGetDeviceInfo(*asked, ctypes.byref(version), None):
            return str(version.value)
    return ""


def _loaded_files(prefix: str) -> str:
    """A line for each mapping of a file whose name begins so. Only Linux tells."""
    lines = []
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as mappings:
        for mapping in mappings:
            path = b"".join(mapping.rstrip(b"\n").partition(b"/")[1:])
            name = os.path.basename(path).decode(errors="replace")
            if name.startswith(prefix):
                # A file that an upgrade has replaced is listed as "NAME (deleted)".
                size = os.path.getsize(path) if os.path.exists(path) else 0
                lines.append(f"{name}, {size} bytes\n")
    return "".join(lines)
