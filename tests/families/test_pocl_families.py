"""One PoCL release on other CPUs, and the check that guards it. A shim gives the other names."""

import json
import shutil
import subprocess
import sys

import pytest

from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.hashing import sha256
from clfarm.programs.scan import scan
from clfarm_workers.builder.self_test_build import self_test_program
from clfarm_workers.local.tools import pocl_environment
from tests.support import drivers
from tests.support.kernels import writes
from tests.support.release import customer, publish
from tests.support.shim import shim
from tests.support.user import APPLICATION, User
from tests.workers.builder.machine import build, builder_on

PREBUILT = {"CLFARM_REQUIRE_PREBUILT": "1"}
INSTALL = ("install", "--lock", "clfarm.lock")
SOURCES = {
    "k.cl": writes(
        "2 + SSE41", "#ifdef __SSE4_1__\n#define SSE41 1\n#else\n#define SSE41 0\n#endif\n"
    ),
    "tested.cl": writes(
        "V", "#define NEW HAS_NEW\n#if NEW\n#define V 2\n#else\n#define V 1\n#endif\n"
    ),
    "probe.cl": writes("absent"),
}
PROJECT = """
[[program]]
source = ["k.cl", "tested.cl"]
[[program]]
source = "probe.cl"
expect_failure = true
"""


@pytest.fixture(scope="module")
def author(farm, tmp_path_factory):
    user = User(tmp_path_factory.mktemp("author"), farm.variables)
    user.write(SOURCES | {"clfarm.toml": f'families = ["pocl:sse2"]\n{PROJECT}'})
    user.published = publish(user)
    user.own = user.published["reach"][-1]["family"]
    user.shim = shim(user.root, "pocl", CPU="Another CPU")
    return user


@pytest.fixture
def other(author):
    """Someone whose CPU has another name."""
    user = customer(author, *SOURCES)
    user.variables |= author.shim
    return user


def checks(user):
    return [path.stat().st_mtime_ns for path in user.home.glob("checks/*/results.json")]


def test_a_folder_for_all_devices_has_no_family_that_only_other_projects_asked_for(author, user):
    user.write({"k.cl": writes(1)})
    user.submit("k.cl", "--device", "pocl")
    done = user.json("install", "k.cl", "--all-devices", "--device", "pocl", "--require")["devices"]
    assert [one["installed"] for one in done] == [["k"]]


def test_a_release_serves_a_cpu_with_another_name(author, other):
    (done,) = other.json(*INSTALL, "--require")["devices"]
    assert (done["family"], done["expected_failures"]) == (author.own, ["probe"])
    assert done["from_family"] == {"k": author.own, "tested": author.own}
    checked = checks(other)
    seen = other.application(env=PREBUILT)
    assert (seen["family"], seen["value"], seen["compiled"]) == (author.own, 3, 0)
    assert "absent" in other.application("probe.cl", env=PREBUILT, status=1).stderr
    assert checks(other) == checked != []
    (listed,) = other.json("installed", "--prune")["devices"]
    assert (listed["family"], listed["state"]) == (author.own, "here")

    other.write({"k.cl": SOURCES["k.cl"].replace("2 +", "4 +")})
    assert other.application()["reason"] == "k.cl changed"
    seen = other.application("tested.cl", env={"CLFARM_FAMILIES": "0"})
    assert (seen["hit"], seen["reason"].endswith("; families are turned off")) == (False, True)


def test_a_name_that_changes_after_the_install_costs_one_check_for_all_processes(author, other):
    other.clfarm(*INSTALL, "--require", env=drivers.variables(other.root, "pocl"))
    assert checks(other) == []
    shutil.move(other.folder / "clfarm.lock", other.root)
    # Each check starts a Python, which leaves a line here.
    other.write({"site/sitecustomize.py": f"open({str(other.root / 'starts')!r}, 'a').write('.')"})
    environment = other.environment(**PREBUILT, PYTHONPATH=_path(other.folder / "site"))
    command = [sys.executable, APPLICATION, json.dumps({"source": "k.cl", "options": []})]
    started = [
        subprocess.Popen(command, cwd=other.folder, env=environment, stdout=subprocess.PIPE)
        for _ in range(3)
    ]
    seen = [json.loads(process.communicate()[0]) for process in started]
    assert [(one["family"], one["value"]) for one in seen] == [(author.own, 3)] * 3
    assert (other.root / "starts").read_text() == "." * 4


def _path(first):
    return ":".join([str(first), *filter(None, sys.path)])


def test_an_unmodified_application_is_checked_and_served(author, other):
    other.clfarm(*INSTALL, env=drivers.variables(other.root, "pocl"))
    code = (
        "import pyopencl as cl; context = cl.Context(cl.get_platforms()[0].get_devices());"
        " cl.Program(context, open('k.cl').read()).build()"
    )
    ran = other.clfarm("run", "--json", "--", sys.executable, "-c", code, env=PREBUILT)
    stats = json.loads(ran.stderr.splitlines()[-1])
    assert [(one["hit"], one["family"]) for one in stats["lookups"]] == [(True, author.own)]
    assert stats["passed_through"] == []


def test_a_lower_variant_gets_its_own_code_and_an_exact_build_wins(author):
    assert [one["family"] for one in author.published["reach"]] == ["pocl:sse2", author.own]
    user, lower = customer(author, "k.cl"), {"POCL_KERNELLIB_NAME": "sse2"}
    user.clfarm(*INSTALL, "--all-devices")
    user.clfarm("installed", "--prune")
    seen = user.application(env=lower | PREBUILT)
    assert (seen["family"], seen["value"], seen["compiled"]) == ("pocl:sse2", 2, 0)
    seen = user.application(env=PREBUILT)
    assert (seen["family"], seen["value"]) == (None, 3)
    # The variable names the variant that this CPU has anyway.
    seen = user.application(env={"POCL_KERNELLIB_NAME": author.own[5:]} | PREBUILT)
    assert (seen["family"], seen["value"]) == (author.own, 3)
    seen = user.application(env={"POCL_KERNELLIB_NAME": "ssse3"})
    assert (seen["hit"], seen["value"]) == (False, 2)
    assert seen["reason"].endswith("there is no binary for its family, pocl:ssse3")
    user.clfarm(*INSTALL, "--build-missing", "k.cl", env={"POCL_KERNELLIB_NAME": "ssse3"})
    seen = user.application(env=author.shim | {"POCL_KERNELLIB_NAME": "ssse3"})
    assert (seen["family"], seen["value"]) == ("pocl:ssse3", 2)


def test_every_variant_that_the_cpu_can_run_is_built_and_tried(user):
    each = {"sse2": "SSE2", "ssse3": "SSSE3", "sse41": "SSE4_1", "avx": "AVX", "avx_f16c": "F16C"}
    each |= {"avx2": "AVX2", "avx512": "AVX512F"}
    level = "".join(f"#ifdef __{macro}__\n+ 1\n#endif\n" for macro in each.values())
    trial = 'kernel = "k"\nglobal_size = 1\narguments = [{buffer = "int", count = 1}]'
    project = f'[[program]]\nsource = "k.cl"\n[[program.trial]]\n{trial}'
    user.write({"k.cl": writes(f"0\n{level}"), "clfarm.toml": project})
    own, *lower = user.submit("--family", "pocl")
    names = [f"pocl:{name}" for name in each]
    assert [build["family"] for build in (*lower, own)] == names[: names.index(own["family"]) + 1]
    for number, one in enumerate((*lower, own), 1):
        assert one["trials"][0]["outputs"][0]["sha256"] == sha256(number.to_bytes(4, "little"))


def test_the_farm_itself_serves_a_family_but_for_what_failed_on_the_device(author, other, farm):
    other.variables |= farm.variables
    (done,) = other.json("install", "k.cl", "probe.cl")["devices"]
    assert done["from_family"] == {"k": author.own}
    assert "it does not compile" in done["missing"]["probe"]
    checks = other.json("doctor", status=None)["checks"]
    found = {check["subject"]: check["finding"] for check in checks}
    assert found["family"] == f"Another CPU belongs to family {author.own}"
    assert found["match"].startswith(f"the farm builds for {author.own}")


def test_another_pocl_version_is_never_served(author):
    if drivers.pocl_is_downloaded():
        pytest.skip("this machine has only the downloaded PoCL")
    user = customer(author, "k.cl")
    (done,) = user.json(*INSTALL, env=pocl_environment())["devices"]
    assert (done["installed"], done["family"]) == ([], author.own)
    assert "needs the same package of PoCL" in done["missing"]["k"]
    user.clfarm(*INSTALL, "--all-devices")
    seen = user.application(env=pocl_environment())
    assert (seen["hit"], seen["value"], checks(user)) == (False, 3, [])
    assert f"family {author.own} needs the same package of PoCL" in seen["reason"]


def test_only_a_program_that_sees_a_differing_macro_is_refused(author, other):
    other.variables["SHIM_DEFINES"] = "-DHAS_NEW=1"
    reason = f"it depends on HAS_NEW, which is 1 here and not defined in family {author.own}"
    (done,) = other.json(*INSTALL)["devices"]
    assert (done["installed"], done["missing"]) == (["k"], {"tested": reason})
    seen = other.application("tested.cl")
    assert (seen["kind"], seen["reason"], seen["value"]) == ("incompatible", reason, 2)
    assert reason in other.application("tested.cl", env=PREBUILT, status=1).stderr


def test_two_folders_from_one_builder_are_each_checked_once(author, other, farm):
    for name in ("k", "tested"):
        other.clfarm("install", f"{name}.cl", "--dest", name, env=farm.variables)
    checked = checks(other)
    for name in ("k", "tested"):
        seen = other.application(f"{name}.cl", env={"CLFARM_PATH": "k:tested"} | PREBUILT)
        assert (seen["family"], checks(other)) == (author.own, checked)


def test_one_processs_own_trouble_harms_neither_it_nor_another(author, other):
    other.clfarm(*INSTALL, env=drivers.variables(other.root, "pocl"))
    code = """
import os, pathlib, sys, clfarm, pyopencl as cl
from clfarm.files import FileLock
context = cl.Context(cl.get_platforms()[0].get_devices())
def build():
    clfarm.build(context, pathlib.Path("k.cl"))
    print(clfarm.lookups()[-1].reason)
sys.frozen = True
build()
del sys.frozen
os.environ["CLFARM_CHECK_SECONDS"] = "soon"
build()
os.environ["CLFARM_CHECK_SECONDS"] = "6"
sys.path.append(None)
from clfarm.devices.discovery import opencl_devices
from clfarm.binaries.check.saved_checks import path_of
(folder := path_of(next(opencl_devices())[1]).parent).mkdir(parents=True)
with FileLock(folder, create=False):
    build()
"""
    frozen, wrong, beside_a_stuck_one = other.python(code).stdout.splitlines()
    assert "this application has no Python" in frozen
    assert "'soon' is not a time" in wrong
    assert beside_a_stuck_one == "None"


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    with builder_on("pocl", tmp_path_factory.mktemp("builder")) as made:
        yield made


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (
            {
                "get_global_id(0) + 100": "item + 100",
                "own[GROUP - 1 - place]": "own[place]",
                "primes[item / 8]": "primes[0]",
                "atomic_add(&total, item)": "total = item",
                "double large = (double)": "float large = (float)",
                "CLK_ADDRESS_CLAMP ": "CLK_ADDRESS_CLAMP_TO_EDGE ",
                "ITEMS - 1 - item": "item",
            },
            "gives wrong answers for offsets, local memory, constant memory, atomics, doubles,"
            " samplers, images",
        ),
        ({"table[1], item": "table[2], item"}, "gives wrong answers for printf"),
        (
            {"own[place] = item;": "*(volatile global int *)(long)factor = 1;"},
            "crashes: the process",
        ),
        (
            {"own[place] = item;": "while (*(volatile global int *)out >= 0);"},
            "hangs: there was no",
        ),
    ],
    ids=["wrong", "printf", "crash", "hang"],
)
def test_a_bad_self_test_means_a_build_from_source(author, other, builder, changes, reason):
    other.clfarm(*INSTALL, env=drivers.variables(other.root, "pocl"))
    text = self_test_program().texts[0]
    for right, wrong in changes.items():
        assert right in text
        text = text.replace(right, wrong)
    (part,) = FamilyFolder.find([Folder(other.home / "binaries")])
    FamilyFolder.write(part.folder, part.family, build(builder, scan(text)).binary.code)
    seen = other.application(env={"CLFARM_CHECK_SECONDS": "5"} if "hangs" in reason else {})
    assert (seen["kind"], seen["value"]) == ("incompatible", 3)
    assert f"family {author.own} fails its check here: its self-test {reason}" in seen["reason"]
    if "crashes" in reason:
        checked = checks(other)
        assert (other.application()["reason"], checks(other)) == (seen["reason"], checked)
        assert reason in other.clfarm("doctor", status=None).stdout
        other.clfarm(*INSTALL, "--require")
        assert other.application(env=PREBUILT)["family"] == author.own


def test_damaged_files_and_a_home_that_cannot_be_written_cost_no_more_than_a_miss(author, other):
    other.clfarm(*INSTALL, "--dest", "shipped")
    (results,) = other.home.glob("checks/*/results.json")
    other.variables["CLFARM_PATH"] = str(other.folder / "shipped")
    results.write_text('{"format": 1, "family": 7, "results": {"a": []}}')
    assert other.application()["family"] == author.own
    assert other.application(env={"CLFARM_HOME": "/dev/null/home"})["family"] == author.own
    results.unlink()
    (self_test,) = other.folder.glob("shipped/*/self-test")
    self_test.write_bytes(self_test.read_bytes()[:-9])
    seen = other.application()
    assert (seen["hit"], seen["value"]) == (False, 3)
    assert "self-test is damaged; install it again" in seen["reason"]
