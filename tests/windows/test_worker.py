"""A worker on Windows, with Intel's runtime, in a farm whose servers and PoCL are on Linux."""

import json
import shutil
import signal

import psutil
import pytest

from clfarm.binaries.folder import Folder
from clfarm.binaries.installation import Installation, install_from
from clfarm_farm.backend import submitting, waiting
from clfarm_farm.builds.request import Terms
from clfarm_farm.projects.project import BuildSettings, Group, Project
from clfarm_farm.releases.farm_source import FarmSource
from clfarm_farm.releases.index_catalog import IndexCatalog
from tests.acceptance.test_sources import CASES, QUOTE, RUN_ALL
from tests.support import faults
from tests.support.farm import Cluster, eventually
from tests.support.kernels import writes
from tests.support.server import PATIENT, Server
from tests.support.user import User
from tests.support.wine import DEVICE, ROOT, WindowsUser, windows_path

PREBUILT = {"CLFARM_REQUIRE_PREBUILT": "1", **PATIENT}
CHILD = "single_task"
START = """
import json, pathlib, sys, numpy as np, pyopencl as cl, clfarm
context = cl.Context(cl.get_platforms()[0].get_devices())
queue, out = cl.CommandQueue(context), np.zeros(8, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, out.nbytes)
source, options = pathlib.Path(r"kernels\\powers.cl"), r"-I kernels -D EXPONENT=3"

def start(**more):
    clfarm.build(context, source, options, **more).powers(queue, (8,), (8,), buffer)
    cl.enqueue_copy(queue, out, buffer)
    print(*out, clfarm.lookups()[-1].hit, clfarm.lookups()[-1].fetched_from)
"""
CUBES = "0 1 8 27 64 125 216 343"


@pytest.fixture(scope="module")
def mixed(windows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    with Cluster(folder / "farm") as cluster:
        cluster.start_worker("pocl")
        cluster.operator = WindowsUser(windows, folder, cluster.variables)
        cluster.on_windows = cluster.operator.start_worker(cluster, "--jobs", 2)
        yield cluster


@pytest.fixture
def author(mixed, windows, tmp_path):
    """On Windows."""
    return WindowsUser(windows, tmp_path, mixed.variables)


@pytest.fixture
def colleague(mixed, author):
    """On Linux, where commands start sooner, in the author's folder."""
    return User(author.root, mixed.variables)


def on_windows(user, *arguments, **options):
    return user.json("submit", *arguments, "--device", DEVICE, **options)["builds"]


def test_one_submission_builds_on_both_systems_and_its_release_starts_python_and_c(
    author, colleague, windows, tmp_path, powers
):
    shutil.copytree(ROOT / "examples/cmake", author.folder, dirs_exist_ok=True)
    with (author.folder / "clfarm.toml").open("a") as project:
        project.write('[[program.trial]]\nkernel = "powers"\nglobal_size = 8\nlocal_size = 8\n')
        project.write('arguments = [{ buffer = "int", count = 8 }]\n')
    submitted = author.json("submit")
    seen = {b["platform"]: (b["status"], b["finished"], b["cached"]) for b in submitted["builds"]}
    assert seen == dict.fromkeys(
        ["Intel(R) OpenCL", "Portable Computing Language"], ("ok", True, False)
    )
    assert [b["trials"][0]["problem"] for b in submitted["builds"]] == [None, None]
    assert submitted["disagreements"] == []
    assert [build["cached"] for build in colleague.json("submit")["builds"]] == [True, True]
    devices = colleague.json("devices")["devices"]
    assert [d["workers"][0]["confined"] for d in devices if "win32" in str(d)] == [False]

    site = tmp_path / "the sité"
    author.clfarm("publish", "--to", site, "--url", site)
    customer = WindowsUser(windows, tmp_path / "customer")
    shutil.copytree(author.folder, customer.folder, dirs_exist_ok=True)
    application = powers(customer.root / "Program Files é")
    binaries = application.parent.parent / "share/powers/binaries"
    said = customer.clfarm("install", "--lock", "clfarm.lock", "--dest", binaries).stdout
    assert "installed 1 binary" in said
    assert customer.run(application, env=PREBUILT).stdout.splitlines() == ["hit", CUBES]
    both = f"""{START}
import os, shutil
start()
del os.environ["CLFARM_PATH"]
start(lock="clfarm.lock")
shutil.rmtree(os.environ["CLFARM_HOME"])
clfarm.install("clfarm.lock")
start()
"""
    started = customer.python(both, env=PREBUILT | {"CLFARM_PATH": windows_path(binaries)})
    assert started.stdout.splitlines() == [f"{CUBES} True {at}" for at in (None, "release", None)]

    (application.parent.parent / "share/powers/kernels/power.h").write_text(
        "int power(int base, int exponent) { return base * exponent; }\n"
    )
    missed, values = customer.run(application).stdout.splitlines()
    assert (missed.partition(":")[0], values) == ("miss (source-changed)", "0 3 6 9 12 15 18 21")


def test_every_source_case_gives_its_value_from_source_and_then_served(mixed, author):
    (device,) = mixed.client.fleet.select([DEVICE])
    cases, requests = {}, []
    for number, (name, (files, options, _)) in enumerate(CASES.items()):
        folder = author.folder / str(number)
        author.write({f"{number}/{path}": text for path, text in files.items()})
        there = [one.replace("{here}/", windows_path(folder) + "\\") for one in options]
        cases[name] = [windows_path(folder), there]
        options = tuple(option.replace("{here}", str(folder)) for option in options)
        group = Group((folder / "k.cl",), BuildSettings(options), name)
        requests += Project(name, folder, (group,)).requests(device.fingerprint)
    author.write({"cases.json": json.dumps(cases)})
    submitted = submitting.submit(mixed.client, "cases", lambda _: requests, [device], Terms())

    from_source = json.loads(author.python(RUN_ALL, env={"CLFARM_KEPT_SIZE": "0"}).stdout)
    assert from_source == {name: [case[2], False] for name, case in CASES.items()}

    result = waiting.wait(mixed.client, *submitted)
    assert [(row.entry.name, row.messages()) for row in result.rows if not row.acceptable] == []
    installation = Installation(device.fingerprint, Folder(author.home / "binaries"))
    install_from(FarmSource(IndexCatalog(mixed.client), lambda _: requests), [installation])
    served = json.loads(author.python(RUN_ALL, env=PREBUILT).stdout)
    assert served == {name: [case[2], True] for name, case in CASES.items()}


def test_a_header_of_the_worker_is_refused_and_an_error_has_the_users_path(colleague, windows):
    (windows.prefix / "drive_c/private.h").write_text("#define V 1\n")
    colleague.write(
        {
            "outside.cl": writes("V", f"{QUOTE}#define NAME private\n#include S(C:/NAME.h)\n"),
            "wrong.cl": writes(1, '#include "inc/v.h"\n'),
            "inc/v.h": "\nwrong;\n",
        }
    )
    outside, wrong = on_windows(colleague, "outside.cl", "wrong.cl", status=1)
    assert (outside["status"], outside["binary"]) == ("failed", None)
    said = outside["diagnostics"][0]["message"]
    assert said.startswith("include S(C:/NAME.h) reads a file of the worker that is no part of")
    assert {(one["file"], one["line"]) for one in wrong["diagnostics"]} == {("inc/v.h", 2)}
    log = colleague.clfarm("logs", wrong["id"]).stdout
    assert "\ninc/v.h:2:1: " in log
    assert "Tèmp" not in log


APPLICATION = r"""
import os, sys, numpy as np, pyopencl as cl
if sys.argv[1:]:
    import clfarm
    clfarm.enable()
context = cl.Context(cl.get_platforms()[0].get_devices())
queue, out = cl.CommandQueue(context), np.zeros(1, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
here = os.path.abspath("inc")
builds = {"k.cl": ["-I", f'"{here}"'], "call.cl": [f'-I "{here}\\deep"', '-DS="s"']}
for source, options in builds.items():
    program = cl.Program(context, open(source).read()).build(options, cache_dir=False)
    program.k(queue, (1,), (1,), buffer)
    cl.enqueue_copy(queue, out, buffer)
    print(out[0], end=" ")
sys.exit(3)
"""


def test_an_unmodified_application_is_recorded_and_then_served_by_a_server(
    mixed, author, colleague, windows, tmp_path
):
    files = {
        "app.py": APPLICATION,
        "k.cl": writes("V", "#include <V.h>\n"),
        "call.cl": writes("V + W", '#include "Sub\\w.h"\n#include <sub/W.h>\n'),
        "inc/v.h": "#pragma once\r\nconstant int V = 5;\r\n",
        "inc/deep/sub/w.h": '#pragma once\n#include "../../V.h"\nconstant int W = 2;\n',
    }
    author.write(files)
    command = ("--", "python", "app.py")
    recorded = author.clfarm("run", "--record", "recording", *command, status=3)
    assert (recorded.stdout, recorded.stderr.splitlines()[-1]) == (
        "5 7 ",
        "clfarm: recorded 2 programs in recording",
    )
    builds = on_windows(colleague, "--recording", "recording")
    assert [build["status"] for build in builds] == ["ok", "ok"]
    (portable,) = on_windows(colleague, "k.cl", "-I", "inc")
    assert portable["cached"], "the application's first build is the program that submit makes"

    with Server(mixed) as server:
        user = WindowsUser(windows, tmp_path / "user", server.variables("fetch") | PREBUILT)
        user.write(files)
        served = user.clfarm("run", "--json", *command, status=3)
    stats = json.loads(served.stderr.splitlines()[-1])
    assert served.stdout == "5 7 "
    assert [(one["hit"], one["fetched_from"]) for one in stats["lookups"]] == [(True, "server")] * 2
    assert user.run("python", "app.py", "enable", status=3).stdout == "5 7 "


def test_a_compile_past_its_timeout_is_stopped(colleague, windows):
    colleague.write({"k.cl": faults.slow(doublings=30)})
    (build,) = on_windows(colleague, "k.cl", "--timeout", 8, status=1)
    assert (build["status"], build["message"]) == (
        "timeout",
        "stopped after 8.0 s; raise --timeout",
    )
    assert windows.processes(CHILD) == []


def test_a_killed_workers_child_ends_and_its_job_is_finished_elsewhere(mixed, colleague, windows):
    """It comes last, as it replaces the module's worker."""
    colleague.write({"k.cl": writes(1)})
    submit = colleague.start("submit", "k.cl", "--device", DEVICE, "--json")
    (child,) = eventually(lambda: windows.processes(CHILD))
    child.send_signal(signal.SIGSTOP)
    for process in (
        *windows.processes("clfarm_workers serve"),
        psutil.Process(mixed.on_windows.pid),
    ):
        process.kill()
    eventually(lambda: not faults.alive(child.pid))

    other = mixed.operator.start_worker(mixed, "--jobs", 1)
    (build,) = faults.builds_of(submit)
    assert (build["status"], build["attempt"], build["worker"]) == ("ok", 2, other.name)
    assert len(list(windows.temporary.glob("clfarm-worker-*"))) == 1, "the killed one's is cleared"

    other.kill()
    eventually(lambda: not windows.processes("clfarm_workers"))
