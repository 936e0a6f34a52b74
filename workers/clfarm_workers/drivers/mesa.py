"""Mesa's Rusticl: the binary is SPIR-V, and only a launch makes machine code.

That code lands in the shader cache, as does each kernel's translation to Mesa's own form. So
finishing loads the binary, launches each kernel, and ships the entries that this made.
"""

from __future__ import annotations

import contextlib
import ctypes
import io
import os
import re
import signal
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from clfarm.binaries.binary import Binary
from clfarm.devices.drivers.mesa import CACHE, ENTRY, Mesa
from clfarm.devices.fingerprint import Fingerprint
from clfarm_farm.builds.device import Limits
from clfarm_farm.builds.kernel import Kernel
from clfarm_workers.drivers.plain import Compiled, Finished, Resources, Toolchain

if TYPE_CHECKING:
    import pyopencl as cl

_CACHE_FOLDER = f"MESA_SHADER_CACHE_DIR/{CACHE}"
_DUMMY_BYTES = 2**20
_LARGEST_ARGUMENT = 4096
_STUCK_SECONDS = 30
_POLL_SECONDS = 0.005


class MesaToolchain(Mesa, Toolchain):
    setup_variables = ("RUSTICL_ENABLE",)
    cache_variables = ("MESA_SHADER_CACHE_DIR",)
    # Mesa 24.2 keeps its cache in one database unless told otherwise.
    child_variables = {"MESA_DISK_CACHE_MULTI_FILE": "1"}  # noqa: RUF012
    readable = (
        *("/usr/lib/clc", "/usr/lib64/clc", "share/clc", "/usr/share/drirc.d"),
        # Without this table of names, a Radeon has another name and so another fingerprint.
        *("/usr/share/libdrm", "share/libdrm", "/opt/amdgpu/share/libdrm"),
        # Clang's own headers, which Fedora keeps apart from its libraries.
        *("/usr/lib*/clang", "/usr/lib*/llvm*/lib/clang", "lib/clang"),
    )
    finishes_by_launch = True
    diagnostic_forms = (r"(?P<severity>)(?P<message>Unresolved external reference.*)",)

    def runs_on_host(self, fingerprint: Fingerprint) -> bool:
        # RUSTICL_DEVICE_TYPE can make llvmpipe call itself a GPU.
        return fingerprint.device.startswith("llvmpipe") or super().runs_on_host(fingerprint)

    def finish(self, compiled: Compiled) -> Finished:
        # Taken first, as a launch with made-up arguments may write anywhere.
        code = compiled.binary()
        cache = compiled.caches / _CACHE_FOLDER
        _refill_by_loading(compiled, code, cache)
        loaded = _entries(cache)
        entries, unlaunched, seconds = loaded, [], {}
        for name, kernel in compiled.kernels.items():
            trials, start = compiled.trials.get(name, ()), time.time()
            for run in trials:
                run()
            if not trials and not _throw_away_launch(compiled, kernel):
                unlaunched.append(name)
            _wait_until_idle()
            before, entries = entries, _entries(cache)
            # An entry is written as soon as it is compiled, however long the kernel then runs.
            ends = [(cache / entry).stat().st_mtime for entry in entries - before]
            seconds[name] = max([start, *ends]) - start
        unlaunched.sort(key=lambda name: name in compiled.unused)
        reason = None
        if len(unlaunched) < len(compiled.kernels) and entries == loaded:
            reason, unlaunched = "this Mesa left nothing in its shader cache", []
        elif unlaunched:
            reason = (
                f"Mesa compiles {unlaunched[0]} at its first launch, and the worker cannot"
                " launch that kernel without real arguments; declare a trial for it in clfarm.toml"
            )
        return Finished(code, _pack(cache, entries), reason, tuple(unlaunched), seconds)

    def collects_afresh(self, fingerprint: Fingerprint) -> bool:
        # radeonsi makes machine code during a build and keeps it in memory, so a load in the same
        # process writes no entry for it.
        amd = fingerprint.fields.get("vendor") == "AMD"
        return amd and not fingerprint.device.startswith("zink")

    def collect(self, extras: bytes, caches: Path, load: Callable[[], None]) -> bytes:
        cache = caches / _CACHE_FOLDER
        _wait_until_idle()
        before = _entries(cache)
        load()
        _wait_until_idle()
        shipped = set(zipfile.ZipFile(io.BytesIO(extras)).namelist()) if extras else set()
        # A Rusticl that compiles only at a launch adds nothing here.
        added = _entries(cache) - before - shipped
        return _pack(cache, shipped | added) if added else b""

    def corrected(self, kernel: Kernel, limits: Limits) -> Resources:
        # Mesa 22.3 answers 32 for every kernel, though launches of the device's limit work.
        return {"max_local_size": limits.max_local_size} if kernel.max_local_size == 32 else {}


def _refill_by_loading(compiled: Compiled, code: bytes, cache: Path) -> None:
    """Leave in the cache just what an application's load would write, and nothing of the source."""
    import pyopencl as cl

    from clfarm.binaries.loading import load

    # Mesa writes in the background, and an entry that is still on its way would stay.
    _wait_until_idle()
    for name in _entries(cache):
        (cache / name).unlink()
    if compiled.kernels:
        program = load(
            compiled.context, [compiled.device], [Binary(code)], Mesa(), compiled.options
        )
        for name in compiled.kernels:
            cl.Kernel(program, name)
        _wait_until_idle()


# Releasing a queue would wait for its launch, which may never end. The child exits instead.
_held: list[object] = []


def _throw_away_launch(compiled: Compiled, kernel: cl.Kernel) -> bool:
    """Launch on zeros, if that is safe: on llvmpipe, where a fault can only hurt this child."""
    import pyopencl as cl

    if not compiled.device.name.startswith("llvmpipe"):
        return False
    # A thread that faults is parked instead, so that the cache entry still gets written.
    libc = ctypes.CDLL(None)
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL):
        libc.signal(number, libc.pause)
    # None of these calls waits, unless a parked thread holds a lock that it needs.
    signal.alarm(_STUCK_SECONDS)
    try:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        whole = cl.Buffer(compiled.context, flags, hostbuf=bytes(_DUMMY_BYTES))
        # The middle of a buffer, since kernels also index below their pointers.
        buffer = whole.get_sub_region(_DUMMY_BYTES // 2, _DUMMY_BYTES // 2)
        if not all(_set_dummy(kernel, index, buffer) for index in range(kernel.num_args)):
            return False
        required = kernel.get_work_group_info(
            cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, compiled.device
        )
        size = tuple(max(extent, 1) for extent in required)
        queue = cl.CommandQueue(compiled.context)
        _held.extend([whole, buffer, queue, cl.enqueue_nd_range_kernel(queue, kernel, size, size)])
        queue.flush()
    finally:
        signal.alarm(0)
    return True


def _set_dummy(kernel: cl.Kernel, index: int, buffer: object) -> bool:
    import pyopencl as cl

    kind = str(kernel.get_arg_info(index, cl.kernel_arg_info.TYPE_NAME))
    space = kernel.get_arg_info(index, cl.kernel_arg_info.ADDRESS_QUALIFIER)
    if re.fullmatch(r"image\w+_t|sampler_t", kind):
        # Every image format and sampler gets code of its own, so a guess is no use.
        return False
    if space == cl.kernel_arg_address_qualifier.LOCAL:
        kernel.set_arg(index, cl.LocalMemory(1024))  # type: ignore[arg-type]
        return True
    if space != cl.kernel_arg_address_qualifier.PRIVATE:
        kernel.set_arg(index, buffer)  # type: ignore[arg-type]
        return True
    # OpenCL has no query for the size of a value, but it refuses a wrong one.
    for size in range(1, _LARGEST_ARGUMENT + 1):
        with contextlib.suppress(cl.Error):
            kernel.set_arg(index, bytes(size))
            return True
    return False


def _wait_until_idle() -> None:
    """Wait until Mesa's threads have compiled, launched or faulted, and written the entries.

    The launch's event is no use: it says nothing of the writer, and after a fault even asking
    for its status blocks (Mesa 22.3). llvmpipe itself ends a kernel that loops for ever.
    """
    before = None
    while (now := _sleeping_threads()) is None or now != before:
        before = now
        time.sleep(_POLL_SECONDS)


def _sleeping_threads() -> list[str] | None:
    """How often each other thread has been switched out; None if one of them is awake."""
    switches = []
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with contextlib.suppress(OSError):
            status = Path(f"/proc/self/task/{thread}/status").read_text()
            if "State:\tS" not in status:
                return None
            switches += re.findall(r"ctxt_switches:.*", status)
    return sorted(switches)


def _entries(cache: Path) -> set[str]:
    names = (f"{path.parent.name}/{path.name}" for path in cache.glob("*/*"))
    return {name for name in names if re.fullmatch(ENTRY, name)}


def _pack(cache: Path, entries: set[str]) -> bytes:
    if not entries:
        return b""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in sorted(entries):
            archive.writestr(zipfile.ZipInfo(name), (cache / name).read_bytes())
    return packed.getvalue()
