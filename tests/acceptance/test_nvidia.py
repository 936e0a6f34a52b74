"""What only a real NVIDIA GPU can show."""

import json

import pytest

from tests.support.kernels import live_values, writes

pytestmark = pytest.mark.gpu

LAUNCHES = """
import json, pathlib, numpy as np, pyopencl as cl, clfarm
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
kernel = cl.Kernel(clfarm.build(context, pathlib.Path("k.cl"), {options}), "k")
buffer, ran = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 20), []
for size in {sizes}:
    try:
        kernel(queue, (size,), (size,), buffer, np.int32(1)).wait()
        ran.append(True)
    except cl.Error:
        ran.append(False)
print(json.dumps(ran))
"""


def launches(user, sizes, options=()):
    code = LAUNCHES.format(sizes=sizes, options=list(options))
    return json.loads(user.python(code, env={"CLFARM_REQUIRE_PREBUILT": "1"}).stdout)


@pytest.fixture(autouse=True)
def _nvidia(user):
    user.use("nvidia")


def test_the_installed_binary_is_a_cubin_and_compiles_nothing(user):
    user.write({"k.cl": writes(42)})
    (build,) = user.submit("k.cl")
    assert build["finished"]
    user.clfarm("show", build["id"], "--binary", "k.bin")
    assert (user.folder / "k.bin").read_bytes().startswith(b"\x7fELF")
    user.clfarm("install", "k.cl")
    seen = user.application(items=2**20, local=64)
    assert (seen["hit"], seen["value"], seen["compiled"]) == (True, 42, 0)


def test_builds_that_share_children_each_get_their_own_check(user):
    names = [f"k{number}" for number in range(12)]
    user.write({f"{name}.cl": writes(1).replace("void k", f"void {name}") for name in names})
    builds = user.submit(*(f"{name}.cl" for name in names))
    assert [(b["kernels"][0]["name"], b["finished"]) for b in builds] == [(n, True) for n in names]
    assert all(build["seconds"]["load"] > 0 for build in builds)


def test_every_kernel_of_a_large_program_has_its_registers(user):
    kernels = (live_values(4 + n).replace("void k", f"void k{n:02}") for n in range(30))
    user.write({"k.cl": "".join(kernels)})
    (build,) = user.submit("k.cl")
    assert [k["registers"] > 4 + n for n, k in enumerate(build["kernels"])] == [True] * 30


def test_ten_rebuilds_each_carry_the_register_report(user):
    user.write({"k.cl": live_values(20)})
    builds = [user.submit("k.cl", "--rebuild")[0] for _ in range(10)]
    assert len({build["id"] for build in builds}) == 10
    for build in builds:
        assert build["kernels"][0]["registers"] > 20
        assert "registers" in user.clfarm("logs", build["id"]).stdout


def test_a_register_limit_survives_into_the_installed_binary(user):
    user.write({"k.cl": live_values(120)})
    limit = "-cl-nv-maxrregcount=48"
    (free,), (held,) = user.submit("k.cl"), user.submit("k.cl", f"--options={limit}")
    assert held["kernels"][0]["registers"] <= 48 < free["kernels"][0]["registers"]
    assert held["kernels"][0]["spill_bytes"] > 0
    user.clfarm("install", "k.cl")
    user.clfarm("install", "k.cl", f"--options={limit}")
    # Only a kernel of at most 64 registers can run 1,024 work-items.
    assert launches(user, [1024]) == [False]
    assert launches(user, [1024], [limit]) == [True]


@pytest.mark.parametrize("values", [66, 120, 200])
def test_the_launch_check_agrees_with_real_launches(user, values):
    user.write({"k.cl": live_values(values)})
    (kernel,) = user.submit("k.cl")[0]["kernels"]
    most, registers = kernel["max_local_size"], kernel["registers"]
    print(f"{registers} registers: at most {most}")
    assert most < 1024
    user.clfarm("install", "k.cl")
    assert launches(user, [most, most + 1]) == [True, False]
    user.submit("k.cl", "--local-size", most)
    (over,) = user.submit("k.cl", "--local-size", most + 1, status=1)
    reason = f"{most + 1} work-items of {registers} registers do not fit; at most {most}"
    assert over["problems"] == [f"k at {most + 1}: {reason}"]


def test_too_much_local_memory_is_named_with_the_limit(user):
    text = "kernel void k(global int *o) { local int t[99000]; t[o[0]] = 1; o[1] = t[o[2]]; }"
    user.write({"k.cl": text})
    (build,) = user.submit("k.cl", status=1)
    print(user.clfarm("logs", build["id"]).stdout)
    assert any("bytes of local memory; the device has" in text for text in build["warnings"])


@pytest.mark.parametrize("first", ["", "constant char name[] = __FILE__;"])
def test_an_error_is_placed_on_its_own_line(user, first):
    user.write({"k.cl": f'{first}\n#include "v.h"\n', "v.h": "\n\nconstant int v = absent;\n"})
    (build,) = user.submit("k.cl", status=1)
    assert "v.h:3:" in user.clfarm("logs", build["id"]).stdout
