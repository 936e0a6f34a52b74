"""A family's binaries in C: the choice among them, and the check. A shim renames the CPU."""

import shutil
import signal
from contextlib import ExitStack

import pytest

from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.binaries.rules_files import write_rules
from clfarm.programs.scan import scan
from clfarm_workers.builder.self_test_build import self_test_program
from tests.c.client import THREADS
from tests.families.test_pocl_families import PROJECT, SOURCES
from tests.support.kernels import writes
from tests.support.release import publish
from tests.support.shim import shim
from tests.support.user import User
from tests.workers.builder.machine import build, builder_on

# The check's question to the compiler makes it print this.
CHECKED = "1 error generated."
LOWER = {"POCL_KERNELLIB_NAME": "sse2"}


@pytest.fixture(scope="module")
def author(farm, tmp_path_factory):
    user = User(tmp_path_factory.mktemp("author"), farm.variables)
    user.write(SOURCES | {"clfarm.toml": f'families = ["pocl:sse2"]\n{PROJECT}'})
    user.own = publish(user)["reach"][-1]["family"]
    user.clfarm("install", "--lock", "clfarm.lock", "--all-devices", "--dest", "shipped")
    user.shim = shim(user.root, "pocl", CPU="Another CPU")
    return user


@pytest.fixture
def other(author, tmp_path):
    shutil.copytree(author.folder / "shipped", tmp_path / "work/shipped")
    user = User(tmp_path, {"CLFARM_PATH": "shipped", **author.shim})
    user.write(SOURCES)
    return user


def test_threads_and_processes_share_one_check(author, other, start):
    with ExitStack() as stack:
        applications = [stack.enter_context(start(other)) for _ in range(2)]
        for application in applications:
            application.order("threads")
        seen = [one.answer() for one in applications for _ in range(THREADS)]
    assert {(one.kind, one.family, one.value) for one in seen} == {("hit", author.own, 3)}
    assert sum(one.stderr.count(CHECKED) for one in applications) == 1
    (result,) = (path for path in other.home.glob("checks/library/*") if not path.suffix)
    result.write_bytes(result.read_bytes()[:-2])
    with start(other, leaks=True) as application:
        assert application.run().family == author.own
        assert application.run("probe.cl").kind == "expected-failure"
    assert result.read_bytes().endswith(b"@@\n")


def test_with_no_home_to_write_in_it_checks_once_in_a_process(author, other, start):
    with start(other, CLFARM_HOME="/dev/null/home") as application:
        assert [application.run(name).family for name in ("k.cl", "tested.cl")] == [author.own] * 2
    assert application.stderr.count(CHECKED) == 1


def test_each_cpu_gets_its_own_variant_and_an_exact_binary_wins(author, other, start):
    for variables, kind, family, value in [
        (LOWER, "hit", "pocl:sse2", 2),
        ({"POCL_KERNELLIB_NAME": "ssse3"}, "other-device", "", 2),
        ({"CLFARM_FAMILIES": "off"}, "incompatible", "", 3),
        ({"SHIM_DRIVER": "99"}, "driver-changed", "", 3),
    ]:
        with start(other, **variables) as application:
            seen = application.run()
            assert (seen.kind, seen.family, seen.value) == (kind, family, value), variables
    with start(author, CLFARM_PATH="shipped") as application:
        seen = application.run()
        assert (seen.kind, seen.family, author.home.joinpath("checks").exists()) == (
            "hit",
            "",
            False,
        )


def test_only_a_program_that_sees_a_differing_macro_is_refused(author, other, start):
    with start(other, SHIM_DEFINES="-DHAS_NEW=1") as application:
        assert application.run().family == author.own
        seen = application.run("tested.cl")
    reason = f"it depends on HAS_NEW, which is '1' here and not defined in family {author.own}"
    assert (seen.kind, seen.value, seen.reason) == ("incompatible", 2, reason)


def test_the_layer_alone_checks_and_serves(author, other, start, compiled):
    layer = {"OPENCL_LAYERS": str(compiled.sanitized_layer()), "CLFARM_LOG": "1"}
    with start(other, leaks=True, **layer) as application:
        assert application.run(action="unmodified").value == 3
    assert f"clfarm: hit k on Another CPU, from family {author.own}\n" in application.stderr


def test_the_layer_alone_leaves_pythons_check_to_the_driver(other, compiled):
    strict = {"OPENCL_LAYERS": str(compiled.layer()), "CLFARM_REQUIRE_PREBUILT": "1"}
    assert other.application(env=strict)["values"] == [3]


@pytest.mark.parametrize("name", ["self-test", "check"])
def test_a_damaged_check_means_a_build_from_source(other, start, name):
    for path in other.folder.glob(f"shipped/*/{name}"):
        path.write_bytes(path.read_bytes()[:-9])
    with start(other) as application:
        assert application.run(action="build")[:3] == ("damaged", -1, 0)


def test_a_self_test_that_is_wrong_hangs_or_crashes_means_a_build_from_source(
    author, other, start, tmp_path
):
    parts = FamilyFolder.find([Folder(other.folder / "shipped")])
    (part,) = (one for one in parts if one.family.name == author.own)

    def break_it(right, wrong):
        text = self_test_program().texts[0]
        assert right in text
        code = build(builder, scan(text.replace(right, wrong))).binary.code
        FamilyFolder.write(part.folder, part.family, code)
        write_rules(part.folder, part.family.built_for)

    def refusal(**variables):
        with start(other, **variables) as application:
            seen = application.run(action="build")
            assert (seen.kind, seen.error) == ("incompatible", 0)
            # PoCL would wait for the kernel that hangs.
            application.stop()
        return seen.reason.removeprefix(f"family {author.own} fails its check here: ")

    (tmp_path / "builder").mkdir()
    with builder_on("pocl", tmp_path / "builder") as builder:
        break_it("primes[item / 8]", "primes[0]")
        assert refusal() == "the self-test gives wrong answers for constant memory"
        break_it("own[place] = item;", "while (*(volatile global int *)out >= 0);")
        assert refusal(CLFARM_CHECK_SECONDS="1") == "the self-test did not finish in time"
        break_it("own[place] = item;", "*(volatile global int *)(long)factor = 1;")
    for _ in range(2):
        crashing = start(other, ASAN_OPTIONS="handle_segv=0:replace_str=0")
        crashing.order("build")
        assert crashing.wait() == -signal.SIGSEGV
    assert refusal() == "the process ended during the check"


@pytest.mark.gpu
def test_on_nvidia_a_family_serves_all_but_a_program_that_prints(user, start):
    user.use("nvidia")
    (device,) = (d for d in user.json("devices")["devices"] if d["fields"]["module"] == "nvidia")
    family = device["family"]
    sources = {"k.cl": writes("(int)(M_PI_F * 10)"), "p.cl": writes('1; if (!o) printf("x")')}
    user.write(sources)
    publish(user, *sources, "--family", family, device=family)
    user.clfarm("install", "--lock", "clfarm.lock", "--all-devices")
    with start(user) as application:
        application.order("threads")
        seen = {application.answer() for _ in range(THREADS)}
        assert {(one.kind, one.family, one.value) for one in seen} == {("hit", family, 31)}
        assert application.run(action="copy")[:2] == ("hit", 31)
        assert application.run("p.cl")[:2] == ("incompatible", 1)
