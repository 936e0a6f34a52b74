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
    spells_working_folder = True
    source_names = (r"(?m:^)\d(?=:\d+:\d+: )",)
    offline_tool, offline_example = "ocloc", "tgllp"

    def model(self, device: str) -> str:
        # Some versions add the PCI id. Only that tells one "Intel(R) Graphics" from another.
        return re.sub(r"(?<!\(R\) Graphics) \[0x\w+\]$", "", device)
