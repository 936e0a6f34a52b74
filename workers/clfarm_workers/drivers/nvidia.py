"""NVIDIA: the binary is PTX, which is compiled again at load, so we ship the cubin instead."""

from __future__ import annotations

import re
import struct
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clfarm.devices.drivers.nvidia import Nvidia
from clfarm_farm.builds.device import Limits
from clfarm_farm.builds.kernel import Kernel
from clfarm_workers.drivers.plain import Compiled, Finished, Resources, Toolchain

if TYPE_CHECKING:
    import pyopencl as cl

# Tag, key length, value length, and eight bytes that we do not need. Undocumented; driver 580.
_ENTRY_HEADER = "<IQQ8x"
_VERBOSE = b"-cl-nv-verbose"
_WARP = 32
_REGISTERS_PER_ALLOTMENT = 256
_WARPS_PER_ALLOTMENT = 4


class NvidiaToolchain(Nvidia, Toolchain):
    setup_variables = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
    cache_variables = ("CUDA_CACHE_PATH",)
    # The default size would drop a large cubin.
    child_variables = {"CUDA_CACHE_MAXSIZE": str(2**32 - 1)}  # noqa: RUF012
    readable = ("/proc/driver/nvidia*", "/proc/devices", "/proc/modules", "/proc/sys/vm")
    device_files = ("/dev/nvidia*",)
    # Whether a compile or a link takes it has not been measured.
    extra_options = {"build": _VERBOSE + b" "}  # noqa: RUF012
    # Driver 580 makes four contexts a second, however many processes ask at once.
    slow_contexts = True
    diagnostic_forms = (r"ptxas[^:]*?{severity} *: +(?P<message>.*)",)

    def limits(self, device: cl.Device, usual: Limits) -> Limits:
        # Driver 580 reports 48 KiB on an H100 and launches 78; the assembler refuses too much.
        return replace(usual, registers=device.registers_per_block_nv, local_bytes_bind=False)

    def finish(self, compiled: Compiled) -> Finished:
        ptx = compiled.binary()
        for path in (compiled.caches / "CUDA_CACHE_PATH").rglob("*"):
            if path.is_file() and (cubin := cubin_of(path.read_bytes(), ptx)):
                return Finished(cubin)
        return Finished(ptx, unfinished="this driver left no cubin in its cache, so this is PTX")

    def log_for_applications(self, log: str, options: bytes) -> str:
        if _VERBOSE in options:
            return log
        return re.sub(r"(?m)^ptxas (?:info +:| +\.).*\n?|^ +\d+ bytes stack frame.*\n?", "", log)

    def resources(self, log: str, code: bytes) -> dict[str, Resources]:
        found: dict[str, Resources] = {}
        for section in log.split("Compiling entry function '")[1:]:
            name = section.partition("'")[0]
            # The functions that a kernel calls have property lines of their own.
            own = re.search(rf"properties for {re.escape(name)}\s*\n(.*)", section)
            properties = own[1] if own else ""
            used = re.search(r"Used (\d+) registers(.*)", section)
            if used is None:
                continue
            stack = _total(r"(\d+) bytes stack frame", properties)
            found[name] = Resources(
                registers=int(used[1]),
                spill_bytes=_total(r"(\d+) bytes spill stores", properties),
                private_bytes=_total(r"([\d+]+) bytes lmem", used[2]) if stack is None else stack,
                local_bytes=_total(r"([\d+]+) bytes smem", used[2]) or 0,
                constant_bytes=_total(r"([\d+]+) bytes cmem", used[2]),
            )
        return found

    def corrected(self, kernel: Kernel, limits: Limits) -> Resources:
        # Driver 580 answers 256 for every kernel.
        if kernel.registers is None or limits.registers is None:
            return {"max_local_size": None}
        fitting = most_work_items(kernel.registers, limits.registers)
        return {"max_local_size": min(fitting, limits.max_local_size)}


def cubin_of(entry: bytes, ptx: bytes) -> bytes | None:
    """The value of a cache entry, if it is an ELF file compiled from this PTX."""
    start = struct.calcsize(_ENTRY_HEADER)
    if len(entry) < start:
        return None
    _, key_length, value_length = struct.unpack_from(_ENTRY_HEADER, entry)
    key, value = entry[start : start + key_length], entry[start + key_length :][:value_length]
    text = ptx.rstrip(b"\0\n ")
    whole = len(value) == value_length and value.startswith(b"\x7fELF")
    return value if whole and text and text in key else None


def most_work_items(registers: int, available: int) -> int:
    """Registers are allotted to a warp in blocks, and warps to a group in fours."""
    blocks = -(-max(registers, 1) * _WARP // _REGISTERS_PER_ALLOTMENT)
    warps = available // (blocks * _REGISTERS_PER_ALLOTMENT)
    return warps // _WARPS_PER_ALLOTMENT * _WARPS_PER_ALLOTMENT * _WARP


def _total(pattern: str, text: str) -> int | None:
    """The sum over every match; old drivers write one amount as `48+16`."""
    amounts = [int(part) for match in re.findall(pattern, text) for part in match.split("+")]
    return sum(amounts) if amounts else None
