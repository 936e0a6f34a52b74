"""Which macros a program can see, and which NVIDIA binaries a card may try."""

from types import SimpleNamespace

import pytest

from clfarm.devices.family import Family, candidates, why_none
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.scan import scan
from clfarm.programs.visible_macros import COMPILER, EXTENSIONS, visible_macros
from clfarm_farm.backend.submitting import places_with_families


@pytest.mark.parametrize(
    ("text", "options", "tested", "used"),
    [
        ("kernel void k(global int *o) { o[0] = 1; }", [], set(), set()),
        ("#ifdef low\n#elif defined(other) /* not_this */\n#endif", [], {"low", "other"}, set()),
        ("#if A\\\nB\n#endif\n// #if C", [], {"AB"}, set()),
        ("#define a b\n#define b c\n#define d e\n#if a\n#endif", [], {"a", "b", "c"}, set()),
        ("#if a\n#endif", ["-Da=cl_khr_fp16", "-Db=M_PI"], {"a", "cl_khr_fp16"}, {"M_PI"}),
        ("int x = FLT_MAX + S(cl_khr_a) + __LINE__;", [], {"cl_khr_a"}, {"FLT_MAX"}),
        ("#if __has_builtin(b)\n#endif", [], {"b", "__VERSION__"}, set()),
        ("int x;", ["-cl-std=CL3.0"], {"__OPENCL_C_VERSION__"}, set()),
    ],
)
def test_the_names_that_a_predefined_macro_could_reach(text, options, tested, used):
    visible = visible_macros(scan(text, options))
    assert (visible.tested, visible.used) == (tested, used)
    assert visible.standards == (("CL3.0",) if "-cl-std=CL3.0" in options else ("",))


def test_a_name_that_a_condition_pastes_is_asked_for_or_else_the_driver_must_be_the_same():
    once = "#define HAS(x) __opencl_c_##x\n#define __opencl_c_own other\n"
    tested = visible_macros(scan(once + "#if HAS(fp64) || HAS(own)\n#endif")).tested
    assert {"__opencl_c_fp64", "other"} <= tested
    assert not {COMPILER, EXTENSIONS} & tested
    twice = "#define AT(a, b) CL_VERSION_##a##_##b\n#if AT(2, 0)\n#endif"
    assert {COMPILER, EXTENSIONS} <= visible_macros(scan(twice)).tested


def card(driver, **more):
    return Fingerprint({"module": "nvidia", "driver": driver, "system": "linux x86_64", **more})


OWN = Family("nvidia:sm_86", card("580.178.04"))
SM_80, SM_86, SM_90 = (
    Family(f"nvidia:sm_{n}", card("580.178.04", device=str(n), assembler="ptxas 11.8.89"))
    for n in (80, 86, 90)
)


@pytest.mark.parametrize(
    ("here", "own", "expected"),
    [
        (card("590.1"), "nvidia:sm_86", [OWN, SM_86, SM_80]),
        (card("580.65.06"), "nvidia:sm_86", [OWN, SM_86, SM_80]),
        (card("470.1"), "nvidia:sm_86", [SM_86, SM_80]),
        (card("590.1"), "nvidia:sm_89", [SM_86, SM_80]),
        (card("590.1"), "nvidia:sm_80", [SM_80]),
        (card("590.1"), "nvidia:sm_120", "there is no binary for its family, nvidia:sm_120"),
        (
            card("440.1"),
            "nvidia:sm_80",
            "family nvidia:sm_80 needs driver 450 or later, and this is 440.1",
        ),
        (card("581.57", system="win32 AMD64"), "nvidia:sm_86", [OWN, SM_86, SM_80]),
        (card("581.57", system="win32 x86"), "nvidia:sm_90", "linux x86_64 or win32 AMD64"),
        (card("590.1", system="linux aarch64"), "nvidia:sm_90", "needs the system linux x86_64"),
        (card("590.1", **{"env:CUDA_FORCE_JIT": "1"}), "nvidia:sm_90", "needs CUDA_FORCE_JIT as"),
        (card("590.1", module="amd"), "nvidia:sm_90", "there is no binary"),
    ],
)
def test_a_card_tries_the_nearest_binaries_that_its_driver_can_run(here, own, expected):
    offered = [SM_90, SM_80, SM_86, OWN]
    if isinstance(expected, str):
        assert candidates(offered, here, own) == []
        assert expected in why_none(offered, here, own)
    else:
        assert candidates(offered, here, own) == expected


def test_a_familys_job_follows_the_real_devices_by_one_round_of_the_slots():
    names = ["a+", "b+", "c+", "d+", "a", "b", "c", "d"]
    jobs = [SimpleNamespace(id=n, queue="q", program_id=n[0], family=n[1:]) for n in names]
    places = places_with_families(jobs, {"q": 2})
    assert sorted(names, key=places.get) == ["a", "b", "c", "a+", "d", "b+", "c+", "d+"]
