"""Record an application, build it on the farm, and serve it with empty driver caches."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clfarm.devices import drivers
from clfarm.intercept.layer.compile import compile_layer
from tests.support.replay import POCL_COMPILES

SOURCES = Path(__file__).parents[2] / "benchmarks" / "unmodified"
SMALL = '''
import sys, numpy as np, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
try:
    cl.Program(context, "kernel void probe() { no_such_function(1) }").build()
except cl.RuntimeError:
    print("the probe failed")
source = """#warning careful
kernel void k(global int *out) { out[get_global_id(0)] += get_local_size(0); }
kernel void rare(global int *out) { out[0] = 99; }"""
program = cl.Program(context, source).build()
log = program.get_build_info(queue.device, cl.program_build_info.LOG)
print(len(program.binaries), "careful" in log)
out = np.zeros(64, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=out)
kernel = program.k
kernel(queue, (48,), None, buffer)
kernel(queue, (10,), (5,), buffer, global_offset=(7,))
if sys.argv[1:]:
    program.rare(queue, (1,), (1,), buffer)
cl.enqueue_copy(queue, out, buffer)
print(out.tolist())
'''


def record_and_serve(user, recorded, served=None, **variables):
    """The stats of the served run, which must print what the run from source did."""
    variables["POCL_DEBUG"] = "llvm"
    cold = {"XDG_CACHE_HOME": str(user.root / "cold")}
    source = user.clfarm("run", "--record", "kernels", "--", *recorded, env=variables | cold)
    assert {build["status"] for build in user.submit("--recording", "kernels")} <= {"ok", "failed"}
    user.clfarm("install", "--recording", "kernels")
    variables["CLFARM_REQUIRE_PREBUILT"] = "1"
    first = user.clfarm("run", "--json", "--", *(served or recorded), env=variables)
    assert first.stdout == source.stdout != ""
    assert (POCL_COMPILES in source.stderr) == (user.driver == "pocl")
    assert POCL_COMPILES not in first.stderr
    stats = json.loads(first.stderr.splitlines()[-1])
    assert stats["misses"] == 0
    return stats


def algorithms(user, python=sys.executable):
    return [python, SOURCES / "algorithms.py", drivers.named(user.driver).platforms[0]]


def test_a_probe_a_warning_an_offset_and_a_chosen_size_are_all_replayed(user):
    stats = record_and_serve(user, [sys.executable, "-c", SMALL])
    assert (stats["hits"], stats["expected_failures"]) == (1, 1)


def test_a_release_carries_an_expected_failure(user):
    command = ["--", sys.executable, "-c", SMALL]
    user.clfarm("run", "--record", "kernels", *command)
    user.submit("--recording", "kernels")
    site = user.root / "site"
    where = ["--to", site, "--url", site.as_uri()]
    user.clfarm("publish", "--recording", "kernels", "--device", "pocl", *where)
    user.clfarm("install", "--lock", "clfarm.lock")
    ran = user.clfarm("run", "--stats", *command, env={"CLFARM_REQUIRE_PREBUILT": "1"})
    assert "1 hit, 0 misses, 1 expected failure" in ran.stderr


def test_a_program_that_fails_only_on_another_device_is_a_warning(user):
    code = """import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
cl.Program(context, "#ifndef POCL_DEVICE_ADDRESS_BITS\\n#error not PoCL\\n#endif\\n").build()"""
    user.clfarm("run", "--record", "kernels", "--", sys.executable, "-c", code)
    [build] = user.use("mesa").submit("--recording", "kernels", status=0)
    assert build["status"] == "failed"


@pytest.mark.parametrize("driver", ["mesa", pytest.param("nvidia", marks=pytest.mark.gpu)])
def test_pyopencls_algorithms_are_served(user, driver):
    assert record_and_serve(user.use(driver), algorithms(user))["hits"] >= 12


@pytest.mark.gpu
def test_the_layer_serves_on_nvidia(user, tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    compile_layer(layer := tmp_path / "layer.so")
    # With the hook's folder dropped from the path, PyOpenCL is one more C application.
    command = ["sh", "-c", 'PYTHONPATH="${PYTHONPATH#*startup}" exec "$@"', "sh"]
    command += algorithms(user.use("nvidia"))
    assert record_and_serve(user, command, CLFARM_LAYER=str(layer))["hits"] >= 12


@pytest.mark.real_inputs
def test_clblasts_sgemm_is_served_through_the_layer(user, tmp_path):
    if not Path("/usr/include/clblast_c.h").exists():
        pytest.skip("needs libclblast-dev")
    compile_layer(layer := tmp_path / "layer.so")
    sgemm = tmp_path / "sgemm"
    subprocess.run(["cc", SOURCES / "sgemm.c", "-o", sgemm, "-lclblast", "-lOpenCL"], check=True)
    assert record_and_serve(user, [sgemm], CLFARM_LAYER=str(layer))["hits"] >= 1


@pytest.fixture(scope="module")
def pythons(tmp_path_factory):
    """Two virtual environments with the same packages, and no clfarm."""
    made = []
    for name in ("recording", "serving"):
        root = tmp_path_factory.mktemp(name)
        subprocess.run([sys.executable, "-m", "venv", root], check=True)
        packages = ["pyopencl", "mako", "silx==3.1.3", "pyFAI==2026.9.0"]
        subprocess.run([root / "bin/pip", "install", "-q", "--no-compile", *packages], check=True)
        made.append(root / "bin/python")
    return made


@pytest.mark.real_inputs
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    ("driver", "script", "hits", "failures"),
    [
        ("pocl", "algorithms.py", 14, 0),
        ("mesa", "algorithms.py", 14, 0),
        ("pocl", "silx_filters.py", 8, 0),
        ("pocl", "pyfai_integration.py", 2, 1),
    ],
)
def test_recorded_in_one_environment_and_served_in_another(
    user, pythons, driver, script, hits, failures
):
    platform = drivers.named(driver).platforms[0]
    commands = ([python, SOURCES / script, platform] for python in pythons)
    stats = record_and_serve(user.use(driver), *commands)
    assert stats["hits"] >= hits
    assert stats["expected_failures"] == failures
