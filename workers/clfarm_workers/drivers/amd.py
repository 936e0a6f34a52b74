"""AMD: the binary is a code object, finished as it is, whose metadata gives the resources."""

import contextlib
import glob
import io
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from typing import Any

import msgspec

from clfarm.devices.drivers.amd import WORK_FOLDER, Amd
from clfarm.programs.reading import TEXT_NAME
from clfarm.programs.sizes import padded
from clfarm_farm.builds.kernel import Parameter
from clfarm_workers.drivers.plain import OUTPUT, SOURCE, OfflineCompiler, Resources, Toolchain

_METADATA_NOTE = 32
_REGISTER_BYTES = 4
_DEVICE_LIBRARIES = (
    "/opt/rocm/amdgcn/bitcode",
    "/opt/rocm-*/amdgcn/bitcode",
    "/usr/lib/*/amdgcn/bitcode",
    "/usr/lib*/amdgcn/bitcode",
    "/usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode",
)


class AmdToolchain(Amd, Toolchain):
    setup_variables = ("ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCM_PATH")
    cache_variables = ("AMD_COMGR_CACHE_DIR",)
    readable = ("/opt/rocm*/lib", "/opt/rocm*/amdgcn", "/opt/amdgpu/share", "/usr/share/libdrm")
    imports = ("elftools.elf.elffile",)
    device_files = ("/dev/kfd", "/dev/dri")
    unnamed_source = TEXT_NAME

    def log_for_applications(self, log: str, options: bytes) -> str:
        log = re.sub(self.source_names[0], self.unnamed_source, log)
        return re.sub(f"{WORK_FOLDER}include/", "", log)

    def resources(self, log: str, code: bytes) -> dict[str, Resources]:
        return {kernel[".name"]: _resources(kernel) for kernel in _kernels(code)}

    def offline_compiler(self, environ: Mapping[str, str]) -> OfflineCompiler | None:
        """Clang with the ROCm device libraries; without them its register counts are wrong."""
        named = (
            [f"{glob.escape(root)}/amdgcn/bitcode"] if (root := environ.get("ROCM_PATH")) else []
        )
        patterns = (*named, *_DEVICE_LIBRARIES)
        folders = (path for one in patterns for path in sorted(glob.glob(one), reverse=True))
        if not (libraries := next(folders, None)):
            return None
        # The libraries are bitcode, which Clang reads only from its own or an earlier version.
        # ROCm's `amdgcn` is a link, so the system would take `..` to another folder.
        own = os.path.abspath(f"{libraries}/../../llvm/bin/clang")
        names = [own, *(f"clang-{n}" for n in range(30, 14, -1))]
        found = (shutil.which(name, path=environ.get("PATH")) for name in (*names, "clang"))
        if not (clang := next(filter(None, found), None)):
            return None
        said = subprocess.run([clang, "--version"], capture_output=True, text=True, timeout=60)
        executable = os.path.realpath(clang)
        # Clang fails if it finds a file of default options beside itself and cannot read it.
        defaults = glob.glob(f"{glob.escape(os.path.dirname(executable))}/*.cfg")
        return OfflineCompiler(
            executable,
            said.stdout.partition("\n")[0],
            _targets(clang, libraries),
            (
                *("-x", "cl", "-target", "amdgcn-amd-amdhsa", "-mcpu={target}", "-O3", "-c"),
                *(f"--rocm-device-lib-path={libraries}", "-cl-kernel-arg-info", "{arguments}"),
                *(SOURCE, "-o", OUTPUT),
            ),
            (libraries, *defaults),
        )


def _targets(clang: str, libraries: str) -> tuple[str, ...]:
    """The chips that both know. `gfx10-1-generic` is no chip, and needs a later code object."""
    asked = [clang, "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"]
    said = subprocess.run(asked, capture_output=True, text=True, timeout=60)
    chips = re.findall(r"(?m)^\s*gfx(\w+)$", said.stdout + said.stderr)
    known = (chip for chip in chips if os.path.exists(f"{libraries}/oclc_isa_version_{chip}.bc"))
    return tuple(sorted(f"gfx{chip}" for chip in known))


def _kernels(code: bytes) -> list[dict[str, Any]]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with contextlib.suppress(ELFError, msgspec.DecodeError):
        for section in ELFFile(io.BytesIO(code)).iter_sections("SHT_NOTE"):
            for note in section.iter_notes():  # type: ignore[attr-defined]
                if note["n_name"] == "AMDGPU" and note["n_type"] == _METADATA_NOTE:
                    return list(msgspec.msgpack.decode(note["n_descdata"])["amdhsa.kernels"])
    return []


def _resources(kernel: dict[str, Any]) -> Resources:

    spilled = [kernel[key] for key in (".vgpr_spill_count", ".sgpr_spill_count") if key in kernel]
    required = kernel.get(".reqd_workgroup_size")
    named = [argument for argument in kernel.get(".args", ()) if ".name" in argument]
    return Resources(
        registers=kernel.get(".vgpr_count"),
        scalar_registers=kernel.get(".sgpr_count"),
        spill_bytes=sum(spilled) * _REGISTER_BYTES if spilled else None,
        local_bytes=kernel.get(".group_segment_fixed_size"),
        private_bytes=kernel.get(".private_segment_fixed_size"),
        max_local_size=kernel.get(".max_flat_workgroup_size"),
        required_size=padded(required) if required else None,
        arguments=tuple(Parameter(a[".name"], a.get(".type_name", "")) for a in named) or None,
    )
