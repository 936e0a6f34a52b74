"""The launch check: whether a device can run a kernel at a local size, and if not, why."""

import math

from clfarm.programs.sizes import LocalSize, format_size
from clfarm_farm.builds.device import Limits
from clfarm_farm.builds.kernel import Kernel


def obstacle(kernel: Kernel, size: LocalSize, limits: Limits | None) -> str | None:
    """The limit that binds, with what would fit; None if the launch is possible."""
    items = math.prod(size)
    most = kernel.max_local_size
    if most is not None and items > most and (limits is None or most < limits.max_local_size):
        if limits and limits.registers and kernel.registers:
            return f"{items} work-items of {kernel.registers} registers do not fit; at most {most}"
        return f"{items} work-items do not fit this kernel as compiled; at most {most}"
    if limits is None:
        return None
    if items > limits.max_local_size:
        return f"{items} work-items do not fit the device; at most {limits.max_local_size}"
    for axis, extent, longest in zip("xyz", size, limits.max_extents, strict=True):
        if extent > longest:
            return f"{format_size(size)} does not fit the device along {axis}; at most {longest}"
    if limits.local_bytes_bind and kernel.local_bytes and kernel.local_bytes > limits.local_bytes:
        return (
            f"{kernel.local_bytes:,} bytes of local memory do not fit;"
            f" at most {limits.local_bytes:,}"
        )
    return None
