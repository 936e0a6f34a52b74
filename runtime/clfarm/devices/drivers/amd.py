"""AMD's ROCm driver."""

import re
from collections.abc import Mapping

from clfarm.devices.conditions import Condition, among, are, fact
from clfarm.devices.drivers.plain import Driver
from clfarm.devices.gpu_details import AMD_COMPILER

# Where a path is known to start, it may have spaces.
_PATH = (
    r"""(?m:(?:^|(?<=^In file included from ))(?:/|\w:\\)[^\n:]*|(?<![^\s'"<(:=])[^\s'"<(:=]*)"""
)
WORK_FOLDER = rf"{_PATH}comgr-[\w-]+[/\\]"
"""The compiler's own folder under TMPDIR: `comgr-1a2b3c`, and later `comgr-PID-0-1a2b3c`."""


class Amd(Driver):
    name = "amd"
    platforms = ("AMD Accelerated",)
    named_in_fingerprint = True
    code_variables = (
        "AMD_OCL_BUILD_OPTIONS*",
        "AMD_OCL_LINK_OPTIONS*",
        "AMD_COMGR_DRIVER_OPTIONS_APPEND",
        "HSA_OVERRIDE_GFX_VERSION",
        "HSA_XNACK",
        "GPU_ENABLE_WAVE32_MODE",
        "GPU_ENABLE_WGP_MODE",
    )
    source_names = (rf"{WORK_FOLDER}input[/\\]CompileSource",)
    offline_tool, offline_example = "clang and the ROCm device libraries", "gfx1030"

    def details(self, ip_version: str, extensions: str, compiler: str) -> dict[str, str]:
        # The driver's version stays the same across compilers. So does the version that comgr
        # reports, which is that of its interface, and in some packages its file's name.
        return {"compiler": "; ".join(sorted(set(compiler.splitlines())))}

    def detail_conditions(self, fields: Mapping[str, str]) -> dict[str, Condition]:
        loaded = among(fact("compiler", "libraries"), [f"{AMD_COMPILER}*"])
        return {"compiler": are(loaded, filter(None, fields.get("compiler", "").split("; ")))}

    def model(self, device: str) -> str:
        # Later versions add the features in use: "gfx906:sramecc+:xnack-".
        return re.sub(r":\w+[+-]", "", device)
