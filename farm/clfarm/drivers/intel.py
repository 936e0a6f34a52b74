"""Intel: the binary is finished as it is. On a GPU, its `.ze_info` gives the resources."""

from __future__ import annotations

from clfarm.drivers.plain import Driver


class Intel(Driver):
    name = "intel"
    platforms = ("Intel",)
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
    setup_variables = ("ZE_AFFINITY_MASK",)
    cache_variables = ("NEO_CACHE_DIR",)
