"""Intel's runtimes, for its GPUs and for CPUs."""

import re

from clfarm.devices.drivers.plain import Driver


class Intel(Driver):
    name = "intel"
    platforms = ("Intel",)
    named_in_fingerprint = True
    code_variables = (
        "IGC_*",
        "CL_CONFIG_*",
        # The runtime's debug keys have no prefix. All but the last here need one of the first two.
        "NEOReadDebugKeys",
        "NEO_ReadDebugKeys",
        "InjectInternalBuildOptions",
        "InjectApiBuildOptions",
        "OverrideDefaultFP64Settings",
    )
    # `NEO_*` has NEO_FP64_EMULATION, and each debug key as NEO_KEY and as NEO_OCL_KEY.
    gpu_variables = ("NEO_*", "ONEAPI_PVC_SEND_WAR_WA")
    spells_working_folder = True
    source_names = (r"(?m:^)\d(?=:\d+:\d+: )",)
    offline_tool, offline_example = "ocloc", "tgllp"

    def heeds(self, variable: str, *, gpu: bool = True) -> bool:
        # The cache's settings and Level Zero's keys change no OpenCL code.
        other = variable.startswith(("NEO_CACHE_", "NEO_L0_"))
        return not other and super().heeds(variable, gpu=gpu)

    def details(self, ip_version: str, extensions: str, compiler: str) -> dict[str, str]:
        # "Intel(R) Graphics" names chips with and without fp64. One extension says only that the
        # machine has libva.
        names = set(extensions.split()) - {"cl_intel_va_api_media_sharing"}
        chip = f"{int(ip_version):#x}" if ip_version else ""
        return {"ip_version": chip, "extensions": " ".join(sorted(names))}

    def model(self, device: str) -> str:
        # Some versions add the PCI id. Only that tells one "Intel(R) Graphics" from another.
        return re.sub(r"(?<!\(R\) Graphics) \[0x\w+\]$", "", device)
