"""`clfarm run` accounts for everything that compiled, and CLFARM_REQUIRE_PREBUILT fails for it."""

import json
import sys

import pytest

from tests.support.kernels import writes
from tests.support.replay import POCL_COMPILES

REQUIRED = {"CLFARM_REQUIRE_PREBUILT": "1"}
PRELUDE = """
import pathlib, sys, numpy as np, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
queue, source = cl.CommandQueue(context), pathlib.Path("k.cl").read_text()
def launch(program, name="k", local=4):
    out = np.zeros(1, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=out)
    cl.Kernel(program, name)(queue, (local,), (local,), buffer)
    cl.enqueue_copy(queue, out, buffer)
    print(out[0])
"""
PLAIN = "launch(cl.Program(context, source).build())"
OWN_CACHE = """
if not (saved := pathlib.Path("saved")).exists():
    saved.write_bytes(cl.Program(context, source).build().binaries[0])
launch(cl.Program(context, context.devices, [saved.read_bytes()]).build())
"""


def run(user, code, *flags, status=0, **variables):
    command = ["run", *flags, "--", sys.executable, "-c", PRELUDE + code]
    return user.clfarm(*command, status=status, env={"POCL_DEBUG": "llvm", **variables})


def stats_of(ran):
    return json.loads(ran.stderr.splitlines()[-1])


def prebuild(user, source, code):
    user.write({"k.cl": source})
    run(user, code, "--record", "kernels")
    user.submit("--recording", "kernels")
    user.clfarm("install", "--recording", "kernels")


def test_a_launch_that_was_not_recorded_runs_generic_code_unless_specializing_is_set(user):
    prebuild(
        user, writes("get_local_size(0)", "kernel void rare(global int *o) { *o = 9; }"), PLAIN
    )
    code = (
        "p = cl.Program(context, source).build(); launch(p); launch(p, 'k', 6); launch(p, 'rare')"
    )
    generic = run(user, code, "--json", **REQUIRED)
    specialized = run(user, code, "--json", CLFARM_SPECIALIZE="1")
    assert generic.stdout == specialized.stdout == "4\n6\n9\n"
    assert POCL_COMPILES not in generic.stderr
    assert POCL_COMPILES in specialized.stderr
    launches = ["k at local size 6", "rare at local size 4"]
    assert [line.partition(" ran generic")[0] for line in stats_of(generic)["generic"]] == launches
    assert stats_of(generic)["lookups"][0]["note"] == "local sizes other than 4 run generic code"
    compiled = stats_of(specialized)["unfinished"]
    assert [line.partition(" on ")[0] for line in compiled] == [
        "k was compiled at its launch with local size 6",
        "rare was compiled at its launch with local size 4",
    ]


def test_an_applications_own_cache_is_named_and_is_served_once_it_is_emptied(user):
    prebuild(user, writes(5), OWN_CACHE)
    ran = run(user, OWN_CACHE, "--stats", status=1, **REQUIRED)
    assert "nothing was served: the application loaded 1 program from its own cache" in ran.stderr
    assert "0 hits, 0 misses, 1 passed through" in ran.stderr
    assert "clfarm:" not in run(user, OWN_CACHE).stderr
    (user.folder / "saved").unlink()
    ran = run(user, OWN_CACHE, "--json", **REQUIRED)
    assert (ran.stdout, stats_of(ran)["hits"], stats_of(ran)["generic"]) == ("5\n", 1, [])
    assert POCL_COMPILES not in ran.stderr


@pytest.mark.parametrize(
    ("code", "cause"),
    [("pass", "did not load OpenCL"), (PRELUDE, "loaded OpenCL, but built no program")],
    ids=["not loaded", "loaded"],
)
def test_a_run_that_saw_nothing_says_why_and_fails_if_binaries_are_required(user, code, cause):
    user.write({"k.cl": ""})
    command = ["run", "--", sys.executable, "-c", code]
    assert cause in user.clfarm(*command, env=REQUIRED, status=1).stderr
    assert user.clfarm(*command).stderr == ""


def test_an_unfinished_binary_fails_a_run_and_an_install_that_require_binaries(user):
    image = "kernel void k(write_only image2d_t o) { write_imagef(o, (int2)0, (float4)1); }"
    user.use("mesa").write({"k.cl": image + writes(1).partition("\n")[2]})
    user.submit("k.cl")
    assert "k is not finished" in user.clfarm("install", "k.cl", "--require", status=1).stderr
    code = "cl.Program(context, source).build()"
    assert "1 hit, 0 misses, 1 unfinished" in run(user, code, "--stats").stderr
    assert "1 program still compiled" in run(user, code, status=1, **REQUIRED).stderr


def test_a_miss_on_generated_text_shows_the_first_line_that_differs(user):
    source = writes("A + B", "#define A 1\n#define B 2\n")
    prebuild(user, source, PLAIN)
    user.write({"k.cl": source.replace("B 2", "B 3")})
    [lookup] = stats_of(run(user, PLAIN, "--json"))["lookups"]
    assert lookup["reason"] == "<source> changed from line 2: #define B 3"
