"""Applications that have only a URL and a token: what one machine needed, the next one has."""

import json
import multiprocessing
import os
import sys
import time

import pytest

from clfarm.binaries.fetch.launch_report import LaunchReport
from clfarm_farm.backend.unserved import unserved_devices
from tests.acceptance.test_unmodified import POCL_COMPILES, SMALL, SOURCES
from tests.server.applications import PREBUILT, WAIT, compiles, program_id, settle, start
from tests.support.compiled import needs_compiler
from tests.support.faults import pause_compiler
from tests.support.kernels import writes
from tests.support.shim import shim
from tests.support.user import APPLICATION


@pytest.fixture
def machines(server, tmp_path):
    """Makes users with homes of their own, and the same files."""
    files, made = {"k.cl": writes(7)}, []

    def machine(scope="submit", driver="oclgrind", **more):
        made.append(user := server.user(tmp_path / f"machine-{len(made)}", scope).use(driver))
        user.write(files | more)
        return user

    return machine


def fetched(user):
    return list(user.home.glob("fetched/*/*.bin"))


@pytest.mark.parametrize("driver", ["pocl", "mesa", pytest.param("nvidia", marks=pytest.mark.gpu)])
def test_a_second_machine_compiles_nothing_of_what_the_first_one_needed(farm, machines, driver):
    first, second = machines("submit", driver), machines("fetch", driver)
    seen = first.application(items=24, local=12)
    assert (seen["hit"], seen["value"]) == (False, 7)
    assert seen["reason"].endswith("; server: the farm will build it")
    settle(farm)
    seen = second.application(items=24, local=12, env=PREBUILT)
    assert (seen["fetched_from"], seen["value"], seen["compiled"]) == ("server", 7, 0)
    assert seen["launches"] == (["k", "k 12"] if driver == "pocl" else None)
    seen = second.application(items=24, local=12, env=PREBUILT | {"CLFARM_URL": ""})
    assert (seen["hit"], seen["fetched_from"]) == (True, None)


@pytest.mark.parametrize("way", ["run", "enable"])
def test_an_unmodified_application_fills_the_farm_with_its_sizes_and_its_probe(farm, machines, way):
    text = SMALL.replace("careful\n", f"careful {os.urandom(4).hex()}\n")
    script = {"app.py": "import clfarm; clfarm.enable()\n" * (way == "enable") + text}
    command = [sys.executable, "-m", "clfarm_cli", "run", "--"] * (way == "run")
    command += [sys.executable, "app.py"]
    first, second = machines(driver="pocl", **script), machines("fetch", "pocl", **script)
    source = first.run(*command, env={"POCL_DEBUG": "llvm"})
    settle(farm)
    served = second.run(*command, env={"POCL_DEBUG": "llvm", "CLFARM_LOG": "1"} | PREBUILT)
    assert served.stdout == source.stdout
    assert (POCL_COMPILES in source.stderr, POCL_COMPILES in served.stderr) == (True, False)
    assert "expected failure probe" in served.stderr
    (label,) = [label for label in labels(second) if not label["failed"]]
    # One size was named, with an offset; the driver chose the other.
    assert "k 5 offset" in label["launches"]
    assert {name for name in label["launches"] if name.startswith("k ")} - {"k 5", "k 5 offset"}


def labels(user):
    return [json.loads(path.read_bytes().split(b"\n")[2]) for path in fetched(user)]


def test_a_size_that_ran_generic_code_is_built_for_the_next_start(farm, machines):
    user = machines(driver="pocl")
    assert user.application(items=6, local=3, env=WAIT)["launches"] == ["k"]
    (first,) = compiles(farm, program_id(user))
    # Or one kernel that PoCL cannot finish, as pyFAI has, would hold up the whole program.
    assert json.loads(first)["sizes"] == {"observed": True}
    assert user.application(items=6, local=3)["fetched_from"] is None
    settle(farm)
    seen = user.application(items=6, local=3)
    assert (seen["fetched_from"], seen["launches"], seen["value"]) == ("server", ["k", "k 3"], 7)


def test_processes_that_wait_share_one_compile(farm, machines):
    homes = [machines(), machines(), machines("fetch")]
    order = json.dumps({"source": "k.cl", "options": []})
    started = [start(user, APPLICATION, order, env=WAIT | PREBUILT) for user in homes[:2] * 3]
    for process in started:
        printed, said = process.communicate()
        assert (process.returncode, said) == (0, "")
        assert json.loads(printed)["value"] == 7
    assert len(compiles(farm, program_id(homes[0]))) == 1
    assert homes[2].application(env=PREBUILT)["value"] == 7


def test_sources_leave_only_with_a_submit_token(farm, machines):
    user = machines("read")
    seen = user.application(env=WAIT)
    assert (seen["hit"], seen["value"]) == (False, 7)
    assert seen["reason"].endswith("the farm has not built it, and a read token cannot ask for it")
    assert farm.client.store.bucket.size(f"programs/{program_id(user)}.json") is None


def test_a_waiting_application_gets_a_compile_error_from_its_own_driver(machines):
    user = machines(**{"k.cl": writes("absent")})
    assert "absent" in user.application(env=WAIT | PREBUILT, status=1).stderr
    assert [label["failed"] for label in labels(user)] == [True]


def test_a_device_that_the_farm_lacks_gets_its_familys_binary_unless_it_refuses_that(
    farm, machines, tmp_path
):
    user = machines(driver="pocl")
    user.variables |= shim(tmp_path, "pocl", CPU=f"CPU {os.urandom(4).hex()}")
    off = user.application(env=WAIT | {"CLFARM_FAMILIES": "0"})
    assert (off["hit"], off["value"]) == (False, 7)
    assert "the farm does not build for this device: device " in off["reason"]
    assert off["device"] in [one.fingerprint.device for one in unserved_devices(farm.client)]
    seen = user.application(env=WAIT | PREBUILT)
    assert (seen["family"][:5], seen["value"], seen["compiled"]) == ("pocl:", 7, 0)


def test_a_day_old_binary_is_asked_for_again_and_stays_if_no_server_answers(farm, machines):
    user = machines()
    user.application(env=WAIT)
    (path,) = fetched(user)
    os.utime(path, (old := time.time() - 2 * 86400, old))
    seen = user.application(env={"CLFARM_URL": "http://127.0.0.1:1"})
    assert (seen["hit"], seen["fetched_from"], path.stat().st_mtime) == (True, None, old)
    assert user.application()["fetched_from"] == "server"
    assert path.stat().st_mtime > old + 86400


ADDRESS = "kernel void address(global ulong *o) { o[0] = (size_t)o; }\n"
ADDRESS_TRIAL = """
[[program]]
source = "k.cl"
[[program.trial]]
kernel = "address"
global_size = 1
arguments = [{ buffer = "ulong", count = 1 }]
"""


def test_a_binary_is_withdrawn_from_its_device_and_its_family_once_a_trial_differs(
    farm, machines, tmp_path
):
    files = {"k.cl": writes(7, ADDRESS), "clfarm.toml": ADDRESS_TRIAL}
    own, relative = machines(driver="pocl", **files), machines("fetch", "pocl", **files)
    relative.variables |= shim(tmp_path, "pocl", CPU="Another CPU")
    assert own.application(env=WAIT)["hit"]
    assert relative.application()["family"]
    (build,) = own.submit(status=1)
    assert "the binary's output" in build["trials"][0]["problem"]
    # The server reads the mismatches once a second.
    time.sleep(1)
    for user in (own, relative):
        os.utime(*fetched(user), (0, 0))
        seen = user.application()
        assert (seen["hit"], seen["value"], fetched(user)) == (False, 7, [])
        assert seen["reason"].endswith("server: its binary failed a trial")


def test_a_pools_worker_reports_its_first_launch_without_delay(monkeypatch):
    sent = []
    report = LaunchReport(None, lambda sizes, delay: sent.append(delay))
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    report.launched("k", "5", "10", "")
    report.launched("k", "2", "10", "")
    assert [delay > 0 for delay in sent] == [False, True]


@pytest.mark.parametrize("lack", ["room", "home"])
def test_a_binary_that_cannot_be_kept_still_serves(machines, lack):
    user = machines()
    (user.root / "file").touch()
    env = {"CLFARM_KEPT_SIZE": "0"} if lack == "room" else {"CLFARM_HOME": f"{user.root}/file/home"}
    seen = user.application(env=WAIT | PREBUILT | env)
    assert (seen["fetched_from"], seen["value"], fetched(user)) == ("server", 7, [])


@needs_compiler
def test_run_keeps_a_c_application_waiting_and_ends_when_that_is_killed(farm, machines):
    user = machines(driver="pocl")
    user.write({"host.c": HOST})
    user.run("cc", "host.c", "-lOpenCL", "-o", "host")
    command = ("-m", "clfarm_cli", "run", "--json", "--", "./host", writes(1))
    waiting = start(user, *command, env=WAIT)
    resume = pause_compiler(farm.workers[0])
    try:
        stopped = start(user, *command[:-2], "timeout", "3", *command[-2:], env=WAIT)
        stopped.communicate()
        assert (stopped.returncode, waiting.poll()) == (124, None)
    finally:
        resume()
    printed, said = waiting.communicate()
    assert (printed, json.loads(said)["hits"]) == ("0\n", 1)


HOST = """
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
int main(int count, const char **words) {
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, words + 1, NULL, NULL);
    printf("%d\\n", clBuildProgram(program, 0, NULL, "", NULL, NULL));
}
"""


@pytest.mark.gpu
def test_pyopencls_algorithms_compile_nothing_on_a_second_nvidia_machine(farm, machines):
    command = ("run", "--json", "--", sys.executable, SOURCES / "algorithms.py", "NVIDIA")
    first, second = machines(driver="nvidia"), machines("fetch", "nvidia")
    # Another test may have had the shared farm build these programs.
    new = {"PYOPENCL_BUILD_OPTIONS": f"-DRUN_{os.urandom(4).hex()}"}
    source = first.clfarm(*command, env=new)
    settle(farm)
    served = second.clfarm(*command, env=PREBUILT | new)
    stats = json.loads(served.stderr.splitlines()[-1])
    assert (served.stdout, stats["misses"]) == (source.stdout, 0)
    assert stats["hits"] > 10
    # One entry holds the driver's own kernels, and each compile adds another.
    entries = [len(list(user.caches.glob("CUDA_CACHE_PATH/*/*/*"))) for user in (first, second)]
    assert entries[0] > 10
    assert entries[1] == 1
