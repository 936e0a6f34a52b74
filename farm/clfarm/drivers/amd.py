"""AMD: the binary is a code object, finished as it is, whose metadata gives the resources."""

from __future__ import annotations

from clfarm.drivers.plain import Driver


class Amd(Driver):
    name = "amd"
    platforms = ("AMD Accelerated",)
    code_variables = (
        "AMD_OCL_BUILD_OPTIONS*",
        "AMD_OCL_LINK_OPTIONS*",
        "AMD_COMGR_DRIVER_OPTIONS_APPEND",
        "HSA_OVERRIDE_GFX_VERSION",
        "HSA_XNACK",
        "GPU_ENABLE_WAVE32_MODE",
    )
    setup_variables = ("ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCM_PATH")
    cache_variables = ("AMD_COMGR_CACHE_DIR",)
    readable = ("/opt/rocm*/lib", "/opt/rocm*/amdgcn", "/opt/amdgpu/share", "/usr/share/libdrm")
    device_files = ("/dev/kfd", "/dev/dri")
