"""Declared trial runs."""

import pytest

from tests.support.kernels import writes

SCALE = """
kernel void scale(global float *x, local float *room, float3 by, int n) {
    room[0] = by.z;
    x[get_global_id(0)] = x[get_global_id(0)] * room[0] + n + DRIFT;
}
"""
SCALE_TRIAL = """
[[program.trial]]
kernel = "scale"
global_size = 256
local_size = 64
arguments = [
    {buffer = "float", count = 256, seed = 1}, {local = 4}, {float3 = [1, 2, 3.5]}, {int = 2}
]
"""
PROGRAM = '[[program]]\nsource = "k.cl"\n'
IMAGE = """
kernel void k(read_only image2d_t image, sampler_t sampler, global float4 *o) {
    o[get_global_id(0)] = read_imagef(image, sampler, (int2)(get_global_id(0), 0));
}
"""


@pytest.mark.parametrize("driver", ["pocl", "mesa", pytest.param("nvidia", marks=pytest.mark.gpu)])
def test_a_trial_is_timed_and_finishes_its_size(user, driver):
    user.use(driver).write(
        {"k.cl": "#define DRIFT 0" + SCALE, "clfarm.toml": PROGRAM + SCALE_TRIAL}
    )
    (build,) = user.submit()
    (trial,) = build["trials"]
    assert (trial["problem"], build["finished"]) == (None, True)
    assert min(trial["samples"]) <= trial["seconds"] <= max(trial["samples"])
    assert trial["seconds"] > 1e-8
    assert build["seconds"]["trial"] > 0
    assert user.submit()[0]["cached"]


@pytest.mark.parametrize(
    ("drift", "flagged"), [("1e-6f", False), ("0.5f * (get_global_id(0) == 77)", True)]
)
def test_outputs_that_differ_between_devices_are_flagged_past_the_tolerance(user, drift, flagged):
    user.use("oclgrind").use("mesa")
    defines = f'defines = {{DRIFT = 0}}\ndevice.mesa.defines = {{DRIFT = "{drift}"}}\n'
    user.write({"k.cl": SCALE, "clfarm.toml": PROGRAM + defines + SCALE_TRIAL})
    result = user.json("submit", "--device", "mesa", "--device", "oclgrind")
    assert len({build["trials"][0]["outputs"][0]["sha256"] for build in result["builds"]}) == 2
    messages = [found["message"] for found in result["disagreements"]]
    assert ["1 of 256 values, first at [77]" in text for text in messages] == [True] * flagged


def test_a_trial_of_an_unknown_kernel_lists_the_real_ones(user):
    trial = '[[program.trial]]\nkernel = "kk"\nglobal_size = 1\n'
    user.use("mesa").write({"k.cl": writes(1), "clfarm.toml": PROGRAM + trial})
    (build,) = user.submit(status=1)
    assert build["problems"] == ["trial of kk: there is no such kernel; the kernels are k"]


def test_a_trial_that_never_ends_is_stopped_and_the_binary_is_kept(user):
    trial = '[[program.trial]]\nkernel = "k"\nglobal_size = 1\ntimeout = 1\n'
    trial += 'arguments = [{buffer = "int", count = 2}]\n'
    endless = "kernel void k(global volatile int *o) { while (!o[0]) o[1]++; }"
    user.use("oclgrind").write({"k.cl": endless, "clfarm.toml": PROGRAM + trial})
    (build,) = user.submit(status=1)
    assert (build["status"], build["problems"]) == (
        "ok",
        ["trial of k: it ran past its time limit"],
    )
    assert build["binary"]


def test_an_image_kernel_on_mesa_is_unfinished_until_it_has_a_trial(user):
    user.use("mesa").write({"k.cl": IMAGE, "clfarm.toml": PROGRAM})
    (before,) = user.submit()
    assert not before["finished"]
    assert "declare a trial" in before["unfinished"]
    arguments = '[{image = "8x8", seed = 1}, {sampler = "NEAREST"}, {buffer = "float4", count = 8}]'
    trial = f'[[program.trial]]\nkernel = "k"\nglobal_size = 8\narguments = {arguments}\n'
    user.write({"clfarm.toml": PROGRAM + trial})
    (after,) = user.submit()
    assert (after["finished"], after["problems"]) == (True, [])
