"""The fingerprints of GPUs that are not here, from what their drivers' source says they report."""

import pytest

from clfarm.devices.fingerprint import Fingerprint, Identity

CPU, GPU = 2, 4
FP64 = "cl_khr_icd cl_khr_fp64"
RADEON = "AMD Radeon RX 6800 (radeonsi, navi21, LLVM 19.1.7, DRM 3.61, {})"
INTEL = Identity("Intel(R) OpenCL Graphics", "3.0", "Intel", "Intel(R) Graphics", "3", "24.1", GPU)
INTEL_CPU = INTEL._replace(platform="Intel(R) OpenCL", type=CPU)
AMD = Identity("AMD Accelerated Parallel Processing", "2.1", "AMD", "gfx1030", "2.0", "3635.0", GPU)
MESA = Identity("rusticl", "3.0", "AMD", RADEON.format("6.12.0"), "3.0", "25.0.7", GPU)


def of(identity, environ=None, **changes):
    return Fingerprint.of(identity._replace(**changes), environ or {})


def test_intel_chips_with_one_name_differ_by_their_number_and_their_extensions():
    one = of(INTEL, ip_version="1", extensions=FP64)
    other_chip = of(INTEL, ip_version="2", extensions=FP64)
    assert (other_chip.id == one.id, other_chip.same_device(one)) == (False, False)
    assert of(INTEL, ip_version="2", extensions=FP64, driver="25.1").same_device(one)
    assert of(INTEL, ip_version="1", extensions="cl_khr_icd").differences(one) == [
        "this device's extensions differ by -cl_khr_fp64"
    ]
    with_libva = "cl_khr_fp64 cl_intel_va_api_media_sharing cl_khr_icd "
    assert of(INTEL, ip_version="1", extensions=with_libva) == one


@pytest.mark.parametrize(("version", "same"), [("23.3.6", True), ("24.2.8", False)])
def test_a_radeons_name_keeps_the_linux_version_if_its_mesa_checks_that(version, same):
    old, new = (of(MESA, device=RADEON.format(n), driver=version) for n in ("6.1.0-13", "6.12.0"))
    assert (old.id == new.id, old.same_device(new)) == (same, True)


@pytest.mark.parametrize(
    ("first_release", "now"),
    [
        (of(INTEL), of(INTEL, ip_version="1", extensions=FP64)),
        (of(AMD), of(AMD, compiler="libamd_comgr.so.3.0.0, 100 bytes\n")),
        (of(MESA, device=RADEON.replace(", DRM 3.61, {}", "")), of(MESA)),
    ],
    ids=["intel", "amd", "mesa"],
)
def test_a_corrected_fingerprint_is_the_same_device_as_the_one_it_replaces(first_release, now):
    assert now.id != first_release.id
    assert now.same_device(first_release)
    assert first_release.same_device(now, same_host=True)


@pytest.mark.parametrize(
    ("identity", "variable", "heeded"),
    [
        (AMD, "GPU_ENABLE_WGP_MODE", True),
        (INTEL, "NEO_FP64_EMULATION", True),
        (INTEL, "ONEAPI_PVC_SEND_WAR_WA", True),
        (INTEL, "NEO_OverrideDefaultFP64Settings", True),
        (INTEL, "NEO_OCL_InjectInternalBuildOptions", True),
        (INTEL, "NEO_CACHE_DIR", False),
        (INTEL, "NEO_L0_InjectApiBuildOptions", False),
        (INTEL_CPU, "NEO_FP64_EMULATION", False),
        (INTEL_CPU, "NEO_ReadDebugKeys", True),
    ],
    ids=lambda value: getattr(value, "platform", None),
)
def test_a_variable_is_in_the_fingerprint_if_it_changes_the_code(identity, variable, heeded):
    assert (of(identity, {variable: "1"}) != of(identity)) == heeded
