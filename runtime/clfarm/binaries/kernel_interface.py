"""What a source build says of its kernels, which drivers forget when they load its binary."""

from collections.abc import Sequence
from typing import NamedTuple


class ArgumentInfo(NamedTuple):
    """In the order of OpenCL's queries, from `CL_KERNEL_ARG_ADDRESS_QUALIFIER` on."""

    address: int
    access: int
    type: str
    qualifier: int
    name: str


class KernelInfo(NamedTuple):
    name: str
    attributes: str
    arguments: Sequence[ArgumentInfo]
    """Empty where the source build gives none."""


Interface = Sequence[KernelInfo]
"""In the order of `CL_PROGRAM_KERNEL_NAMES`."""
