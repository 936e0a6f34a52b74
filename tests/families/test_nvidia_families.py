"""One NVIDIA card builds for every architecture, and its binaries outlive the driver."""

import json
import sys

import pytest

from tests.support.kernels import live_values, writes
from tests.support.release import customer, publish
from tests.support.shim import shim

pytestmark = pytest.mark.gpu

NAMES = [f"nvidia:sm_{n}" for n in (50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120)]
PREBUILT = {"CLFARM_REQUIRE_PREBUILT": "1"}
# An instruction that came with sm_75.
TANH = """kernel void k(global int *o) {
    float x; asm("tanh.approx.f32 %0, %1;" : "=f"(x) : "f"(20.0f)); o[0] = 7 * x;
}"""


@pytest.fixture(autouse=True)
def _nvidia(user):
    user.use("nvidia")


@pytest.fixture
def own(user):
    (device,) = (d for d in user.json("devices")["devices"] if d["fields"]["module"] == "nvidia")
    return device["family"]


def by_family(builds):
    return {build["device"]: build for build in builds if build["for_family"]}


def test_every_architecture_is_built_from_one_run_of_the_front_end(user, own):
    user.write({"k.cl": live_values(120) + writes(1).replace("void k", "void other")})
    limit = "--options=-cl-nv-maxrregcount=48"
    free, held = (user.submit("k.cl", "--family", "nvidia", *more) for more in ((), (limit,)))
    assert list(by_family(free)) == NAMES
    assert [b["device"] for b in free if b["seconds"]["compile"]] == [free[0]["device"]]
    for name, build in by_family(free).items():
        kernel, limited = build["kernels"][0], by_family(held)[name]["kernels"][0]
        assert limited["registers"] <= 48 < kernel["registers"]
        assert limited["spill_bytes"] > 0
        assert kernel["max_local_size"] < 1024 == limited["max_local_size"]
        assert build["assembler"] == ("ptxas 12.8.93" if name in NAMES[-2:] else "ptxas 11.8.89")
    assert by_family(free)[own]["loaded"]
    assert not by_family(free)["nvidia:sm_50"]["loaded"]
    table = user.clfarm("submit", "k.cl", "--family", "nvidia", "--local-size", 1024, status=1)
    assert "note: only assembled, and never run: nvidia:sm_50" in table.stdout
    assert "registers do not fit; at most" in table.stdout


def test_the_oldest_assemblers_binary_passes_the_check_and_serves(user, own):
    user.write({"k.cl": writes("(int)(M_PI_F * 10) + __OPENCL_VERSION__")})
    published = publish(user, "k.cl", "--family", own, device=own)
    assert [device["device"] for device in published["devices"]] == [own]
    other = customer(user, "k.cl")
    (done,) = other.json("install", "--lock", "clfarm.lock", "--require")["devices"]
    assert done["from_family"] == {"k": own}
    seen = other.application(env=PREBUILT)
    assert (seen["family"], seen["value"], seen["compiled"]) == (own, 331, 0)


def test_a_program_that_one_family_cannot_assemble_holds_back_no_other(user):
    user.write({"k.cl": TANH + writes(1).replace("void k", "void other")})
    builds = by_family(user.submit("k.cl", "--family", "nvidia", status=1))
    assert [name for name in builds if builds[name]["status"] != "ok"] == NAMES[:5]
    assert "requires .target sm_75" in json.dumps(builds["nvidia:sm_50"]["diagnostics"])
    reach = {one["family"]: one for one in publish(user, "k.cl", "--family", "nvidia")["reach"]}
    assert list(reach) == NAMES[5:]
    assert reach["nvidia:sm_86"]["description"].endswith("A10, A40; driver 455 or later")


def test_a_compile_error_is_every_familys(user):
    user.write({"k.cl": writes("absent")})
    builds = user.submit("k.cl", "--family", "nvidia:sm_50", "--family", "nvidia:sm_120", status=1)
    assert [(b["status"], b["diagnostics"][0]["line"]) for b in builds] == [("failed", 1)] * 3


def test_an_installed_application_hits_after_a_driver_update(user, own):
    tested = writes(
        "VALUE", "#ifdef NEW_FEATURE\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n"
    )
    user.write({"k.cl": writes(5), "tested.cl": tested})
    user.submit("k.cl", "tested.cl")
    user.clfarm("install", "k.cl", "tested.cl")
    driver = shim(user.root, "nvidia")
    later = driver | {"SHIM_DRIVER": "999.1", "SHIM_DEFINES": "-DNEW_FEATURE"}
    seen = user.application(env=later | PREBUILT)
    assert (seen["family"], seen["value"], seen["compiled"]) == (own, 5, 0)
    (results,) = user.home.glob("checks/*/results.json")
    checked = results.stat().st_mtime_ns
    seen = user.application("tested.cl", env=later)
    assert (seen["hit"], seen["value"]) == (False, 2)
    assert "NEW_FEATURE, which is 1 here and not defined in family" in seen["reason"]
    assert results.stat().st_mtime_ns == checked
    seen = user.application(env=driver | {"SHIM_DRIVER": "470.1"})
    assert (seen["hit"], seen["value"]) == (False, 5)
    assert f"family {own} needs driver " in seen["reason"]


def test_a_linked_program_is_assembled_and_its_objects_stay_with_their_driver(user, own):
    code = f"""
import numpy as np, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
texts = ["int f(int x) {{ return x + 1; }}", {writes("f(8)", "int f(int);")!r}]
program = cl.link_program(context, [cl.Program(context, text).compile() for text in texts])
queue, out = cl.CommandQueue(context), np.zeros(1, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
program.k(queue, (1,), None, buffer)
cl.enqueue_copy(queue, out, buffer)
print(out[0])
"""
    user.write({"app.py": code})
    user.clfarm("run", "--record", "recording", "--", sys.executable, "app.py")
    publish(user, "--recording", "recording", "--family", own, device=own)
    other = customer(user, "app.py")
    other.clfarm("install", "--lock", "clfarm.lock", "--require")
    later = shim(other.root, "nvidia") | {"SHIM_DRIVER": "999.1"}
    for env, hits in (({}, [True] * 3), (later, [False, False, True])):
        ran = other.clfarm("run", "--json", "--", sys.executable, "app.py", env=env)
        lookups = json.loads(ran.stderr.splitlines()[-1])["lookups"]
        assert (ran.stdout, [one["hit"] for one in lookups]) == ("9\n", hits)
