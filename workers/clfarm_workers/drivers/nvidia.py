"""NVIDIA: the binary is PTX, which is compiled again at load, so we ship the cubin instead."""

from __future__ import annotations

import contextlib
import re
import struct
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from clfarm.devices.drivers.nvidia import Nvidia
from clfarm_farm.builds.device import Device, Limits
from clfarm_farm.builds.kernel import Kernel
from clfarm_workers.drivers import ptxas
from clfarm_workers.drivers.family_toolchain import AssemblingToolchain, Assembly, Route
from clfarm_workers.drivers.plain import ASSEMBLY, OUTPUT, Compiled, Finished, Resources

if TYPE_CHECKING:
    import pyopencl as cl

# Tag, key length, value length, and eight bytes that we do not need. Undocumented; driver 580.
_ENTRY_HEADER = "<IQQ8x"
# An attribute in `.nv.info`: format 4, EIATTR_REGCOUNT, 8 bytes; a symbol and its count.
_REGISTER_COUNT = rb"(?s)\x04\x2f\x08\x00(.{8})"
_VERBOSE = b"-cl-nv-verbose"
_WARP = 32
_REGISTERS_PER_ALLOTMENT = 256
_WARPS_PER_ALLOTMENT = 4


class NvidiaToolchain(Nvidia, AssemblingToolchain):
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
        if entry := _cached(compiled, ptx):
            return Finished(entry.cubin)
        return Finished(ptx, unfinished="this driver left no cubin in its cache, so this is PTX")

    def routes(self, device: Device) -> dict[str, Route]:
        return {
            f"nvidia:sm_{number}": Route(
                assembler=f"ptxas {one.version}", executable=one.executable
            )
            for number, one in ptxas.oldest_for_each().items()
        }

    def intermediate(self, compiled: Compiled) -> bytes:
        """The options that the driver gave its own assembler, then a line feed, then the PTX."""
        entry = _cached(compiled, ptx := compiled.binary())
        if not entry or not re.fullmatch(rb"(?:-[\w=.-]+|\d+| )*", entry.options):
            return b""
        return entry.options + b"\n" + ptx.rstrip(b"\0")

    def executable(self, route: Route) -> str:
        return route.executable or ptxas.downloaded(route.assembler.removeprefix("ptxas "))

    def assembly(self, intermediate: bytes, family: str, route: Route) -> Assembly:
        options, _, ptx = intermediate.partition(b"\n")
        executable, target = self.executable(route), family.partition(":")[2]
        # An assembler refuses a later version outright, and then whatever it does not know.
        version = ptxas.ptx_version(executable).encode()
        ptx = re.sub(rb"(?m)^\.version \S+", b".version " + version, ptx, count=1)
        ptx = re.sub(rb"(?m)^\.target sm_\w+", b".target " + target.encode(), ptx, count=1)
        # 11.8 does not know -pic, which is off by default.
        given = [
            word for word in options.decode().split() if word not in ("-pic=false", "--verbose")
        ]
        own = ("--verbose", "--gpu-name", target, ASSEMBLY, "--output-file", OUTPUT)
        return Assembly((executable, *given, *own), ptx)

    def log_for_applications(self, log: str, options: bytes) -> str:
        if _VERBOSE in options:
            return log
        return re.sub(r"(?m)^ptxas (?:info +:| +\.).*\n?|^ +\d+ bytes stack frame.*\n?", "", log)

    def resources(self, log: str, code: bytes) -> dict[str, Resources]:
        # Driver 580 cuts the report short, after 13 kernels or so.
        found = {name: Resources(registers=count) for name, count in _registers(code).items()}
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


class CacheEntry(NamedTuple):
    cubin: bytes
    options: bytes
    """The assembler's, which follow the PTX in the key."""


def read_entry(entry: bytes, ptx: bytes) -> CacheEntry | None:
    """An entry of the driver's cache, if its value is an ELF file compiled from this PTX."""
    start = struct.calcsize(_ENTRY_HEADER)
    if len(entry) < start:
        return None
    _, key_length, value_length = struct.unpack_from(_ENTRY_HEADER, entry)
    key, value = entry[start : start + key_length], entry[start + key_length :][:value_length]
    text = ptx.rstrip(b"\0\n ")
    if (
        len(value) != value_length
        or not value.startswith(b"\x7fELF")
        or not text
        or text not in key
    ):
        return None
    return CacheEntry(value, key.rpartition(text)[2].strip(b"\0\n "))


def _cached(compiled: Compiled, ptx: bytes) -> CacheEntry | None:
    files = filter(Path.is_file, (compiled.caches / "CUDA_CACHE_PATH").rglob("*"))
    return next(filter(None, (read_entry(path.read_bytes(), ptx) for path in files)), None)


def _registers(cubin: bytes) -> dict[str, int]:
    """By function. Its code section has the number of its symbol, which an attribute repeats."""
    with contextlib.suppress(struct.error, LookupError, ValueError):
        # pyelftools would take longer to import than most programs take to assemble.
        start, count, names = struct.unpack_from("<40xQ12xHH", cubin)
        headers = list(struct.iter_unpack("<I20xQQ4xI16x", cubin[start : start + 64 * count]))
        strings = cubin[headers[names][1] :][: headers[names][2]]
        sections = {strings[at : strings.index(0, at)].decode(): rest for at, *rest in headers}
        offset, size, _ = sections[".nv.info"]
        attributes = re.findall(_REGISTER_COUNT, cubin[offset : offset + size])
        counts = dict(struct.unpack("<II", attribute) for attribute in attributes)
        return {
            name.removeprefix(".text."): counts[symbol & 0xFFFFFF]
            for name, (_, _, symbol) in sections.items()
            if name.startswith(".text.") and symbol & 0xFFFFFF in counts
        }
    return {}


def most_work_items(registers: int, available: int) -> int:
    """Registers are allotted to a warp in blocks, and warps to a group in fours."""
    blocks = -(-max(registers, 1) * _WARP // _REGISTERS_PER_ALLOTMENT)
    warps = available // (blocks * _REGISTERS_PER_ALLOTMENT)
    return warps // _WARPS_PER_ALLOTMENT * _WARPS_PER_ALLOTMENT * _WARP


def _total(pattern: str, text: str) -> int | None:
    """The sum over every match; old drivers write one amount as `48+16`."""
    amounts = [int(part) for match in re.findall(pattern, text) for part in match.split("+")]
    return sum(amounts) if amounts else None
