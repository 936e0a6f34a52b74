"""Intel: the binary is finished as it is. On a GPU, its `.ze_info` gives the resources."""

import contextlib
import glob
import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clfarm.devices.drivers.intel import Intel
from clfarm.programs.sizes import padded
from clfarm_workers.drivers.plain import OUTPUT, SOURCE, OfflineCompiler, Resources, Toolchain

_REGISTER_BYTES = 32


class IntelToolchain(Intel, Toolchain):
    setup_variables = ("ZE_AFFINITY_MASK",)
    cache_variables = ("NEO_CACHE_DIR",)
    imports = ("elftools.elf.elffile", "yaml")
    # The graphics compiler and its Clang are loaded only when a program is built.
    readable = ("/usr/lib/llvm-*/lib", "/usr/local/lib/*.so*")

    def resources(self, log: str, code: bytes) -> dict[str, Resources]:
        # Before `.ze_info` had `spill_size`, only the log told, in registers (ocloc 22.43).
        warnings = re.findall(r"kernel (\w+) +compiled SIMD\d+ .* spilled around (\d+)", log)
        spilled = {name: int(registers) * _REGISTER_BYTES for name, registers in warnings}
        return {
            kernel["name"]: _resources(kernel, spilled.get(kernel["name"], 0))
            for kernel in _kernels(code)
            if not kernel["name"].startswith("Intel_Symbol_Table")
        }

    def offline_compiler(self, environ: Mapping[str, str]) -> OfflineCompiler | None:

        if not (ocloc := shutil.which("ocloc", path=environ.get("PATH"))):
            return None
        with tempfile.TemporaryDirectory(prefix="clfarm-") as folder:

            def ask(*words: str) -> str:
                return subprocess.run(
                    [ocloc, *words], capture_output=True, text=True, cwd=folder, timeout=60
                ).stdout

            # Some versions print the answer, and others write it to a file of that name.
            said = ask("query", "OCL_DRIVER_VERSION")
            said += "".join(path.read_text() for path in Path(folder).iterdir())
            listed = re.search(r"<device_type> can be:(.*)", ask("compile", "--help"))
        version = re.search(r"\d+(?:\.\d+)+", said)
        names = [name.strip() for name in (listed[1] if listed else "").split(",")]
        # A family would make an archive of several binaries.
        single = r"(?!gen\d|xe\d?(?:-|$))[a-z0-9-]+"
        return OfflineCompiler(
            os.path.realpath(ocloc),
            f"ocloc {version[0] if version else 'of unknown version'}",
            tuple(name for name in names if re.fullmatch(single, name)),
            (
                *("compile", "-file", SOURCE, "-device", "{target}", "--format", "zebin"),
                *("-output", OUTPUT, "-output_no_suffix", "-options", "{options}"),
            ),
            tuple(path for pattern in self.readable for path in glob.glob(pattern)),
        )


def _kernels(code: bytes) -> list[dict[str, Any]]:
    import yaml
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with contextlib.suppress(ELFError, yaml.YAMLError):
        if section := ELFFile(io.BytesIO(code)).get_section_by_name(".ze_info"):
            # Every value stays text, so that a kernel called `on` or `null` keeps its name.
            return list(yaml.load(section.data(), yaml.BaseLoader).get("kernels") or ())
    return []


def _resources(kernel: dict[str, Any], logged_spill: int) -> Resources:

    execution = kernel.get("execution_env", {})
    required = execution.get("required_work_group_size")
    memory = kernel.get("per_thread_memory_buffers", ())
    return Resources(
        registers=int(execution["grf_count"]) if "grf_count" in execution else None,
        spill_bytes=int(execution.get("spill_size", logged_spill)),
        local_bytes=int(execution.get("slm_size", 0)),
        private_bytes=sum(int(buffer.get("size", 0)) for buffer in memory),
        required_size=padded(map(int, required)) if required else None,
    )
