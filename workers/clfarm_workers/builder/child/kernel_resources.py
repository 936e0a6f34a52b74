"""What each kernel uses, from the driver's answers, log and binary. Runs in a child."""

from collections.abc import Sequence

import pyopencl as cl
from msgspec.structs import replace

from clfarm.binaries.loading import kernel_names
from clfarm.programs.sizes import padded
from clfarm_farm.builds.device import Limits
from clfarm_farm.builds.kernel import Kernel, Parameter
from clfarm_workers.drivers import Toolchain


def refine(kernels: Sequence[Kernel], driver: Toolchain, log: str, code: bytes) -> list[Kernel]:
    """The kernels, with whatever the driver's module can read from the log and the binary."""
    found = driver.resources(log, code)
    return [
        replace(kernel, **{k: v for k, v in found.get(kernel.name, {}).items() if v is not None})
        for kernel in kernels
    ]


def described(
    kernels: Sequence[Kernel], driver: Toolchain, limits: Limits, log: str, code: bytes
) -> list[Kernel]:
    """Refined, and with the answers corrected that the driver gets wrong."""
    return [replace(k, **driver.corrected(k, limits)) for k in refine(kernels, driver, log, code)]


def kernels_of(program: cl.Program) -> dict[str, cl.Kernel]:
    return {name: cl.Kernel(program, name) for name in sorted(kernel_names(program))}


def query(name: str, kernel: cl.Kernel, device: cl.Device) -> Kernel:
    info = cl.kernel_work_group_info
    required = kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device)
    try:
        arguments = tuple(
            Parameter(
                str(kernel.get_arg_info(index, cl.kernel_arg_info.NAME)),
                str(kernel.get_arg_info(index, cl.kernel_arg_info.TYPE_NAME)),
            )
            for index in range(kernel.num_args)
        )
    except cl.Error:
        arguments = None
    return Kernel(
        name,
        local_bytes=kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device),
        private_bytes=kernel.get_work_group_info(info.PRIVATE_MEM_SIZE, device),
        max_local_size=kernel.get_work_group_info(info.WORK_GROUP_SIZE, device),
        required_size=padded(required) if all(required) else None,
        arguments=arguments,
    )
