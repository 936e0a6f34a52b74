"""Intel's runtimes, for its GPUs and for CPUs."""

import re
from collections.abc import Mapping

from clfarm.devices.conditions import EXTENSIONS, Condition, among, are, equals, fact
from clfarm.devices.drivers.plain import Driver
from clfarm.devices.gpu_details import DEVICE_IP_VERSION_INTEL

# This extension says only that the machine has libva.
_LIBVA = "cl_intel_va_api_media_sharing"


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
    # The cache's settings, and Level Zero's keys.
    other_variables = ("NEO_CACHE_*", "NEO_L0_*")
    spells_working_folder = True
    source_names = (r"(?m:^)\d(?=:\d+:\d+: )",)
    offline_tool, offline_example = "ocloc", "tgllp"

    def details(self, ip_version: str, extensions: str, compiler: str) -> dict[str, str]:
        # "Intel(R) Graphics" names chips with and without fp64.
        names = set(extensions.split()) - {_LIBVA}
        chip = f"{int(ip_version):#x}" if ip_version else ""
        return {"ip_version": chip, "extensions": " ".join(sorted(names))}

    def detail_conditions(self, fields: Mapping[str, str]) -> dict[str, Condition]:
        chip = int(fields["ip_version"], 16) if "ip_version" in fields else ""
        return {
            "ip_version": equals(fact("ip_version", "number", DEVICE_IP_VERSION_INTEL), chip),
            "extensions": are(
                among(EXTENSIONS, but=[_LIBVA]), fields.get("extensions", "").split()
            ),
        }

    def model(self, device: str) -> str:
        # Some versions add the PCI id. Only that tells one "Intel(R) Graphics" from another.
        return re.sub(r"(?<!\(R\) Graphics) \[0x\w+\]$", "", device)
