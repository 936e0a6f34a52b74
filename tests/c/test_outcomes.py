"""What clfarm_build returns and says, for a folder that fits, does not fit, or is damaged."""

import os
import shutil
from random import Random

import pytest

from clfarm.binaries.binary import Binary
from clfarm.binaries.folder import Folder
from tests.c.client import THREADS
from tests.support import drivers
from tests.support.kernels import writes
from tests.support.replay import POCL_COMPILES
from tests.support.user import User

BUILD_FAILURE, INVALID_OPTIONS = -11, -43
PREBUILT = {"CLFARM_REQUIRE_PREBUILT": "1"}
OPTIONS = ("-DN=4", "-Iinc")
FILES = {
    "k.cl": writes("V + N", '#include "v.h"\n'),
    "inc/v.h": "#define V 3\n",
    "named.cl": writes(1),
    "probe.cl": writes("absent"),
    "clfarm.toml": """
[[program]]
source = "k.cl"
options = ["-DN=4"]
include = ["inc"]
[[program]]
source = "named.cl"
options = ["-cl-kernel-arg-info"]
[[program]]
source = "probe.cl"
expect_failure = true
""",
}


@pytest.fixture(scope="module")
def author(farm, tmp_path_factory):
    user = User(tmp_path_factory.mktemp("author"), farm.variables)
    drivers.need("oclgrind")
    user.write(FILES)
    devices = ("--device", "pocl", "--device", "oclgrind")
    user.clfarm("submit", *devices)
    user.clfarm("install", *devices, "--all-devices", "--dest", "shipped")
    return user


@pytest.fixture
def user(author, tmp_path):
    shutil.copytree(author.folder, tmp_path / "work")
    return User(tmp_path, {"CLFARM_PATH": "absent:shipped"}).use("oclgrind")


def test_each_miss_has_its_kind_and_its_reason(user, start):
    with start(user, leaks=True, CLFARM_LOG="1") as application:
        hit = application.run("k.cl", "-D N=4 -I 'inc'")
        assert (hit.kind, hit.value, hit.reason, len(hit.program_id)) == ("hit", 7, "", 64)
        assert application.run("k.cl", OPTIONS, folder="inc")[:2] == ("not-installed", 7)
        assert application.run("k.cl", OPTIONS, folder="no").reason.startswith("there is no folder")
        other = application.run("k.cl", "-DN=5 -Iinc")
        assert other[:2] == ("options-changed", 8)
        assert other.reason == "it is installed with other options: -DN=4"
        assert application.run("k.cl", "-DN=4").reason.startswith("v.h is not found; ")
        assert application.run("probe.cl")[:4] == ("expected-failure", -1, BUILD_FAILURE, True)
        assert application.run("k.cl", "-I 'inc")[2:4] == (INVALID_OPTIONS, False)
        assert application.run("k.cl", "-D")[2:4] == (INVALID_OPTIONS, False)
        user.write({"a\x1b[2J/v.h": "#define V 5\n"})
        shadowed = application.run("k.cl", ["-Ia\x1b[2J", *OPTIONS])
        assert shadowed.reason == r"a\x1b[2J/v.h has changed since the binary was built"
        assert shadowed[:2] == ("source-changed", 9)
    assert "clfarm: hit k on Oclgrind Simulator\n" in application.stderr
    assert "clfarm: expected failure k on Oclgrind Simulator: it does not" in application.stderr
    assert "\x1b" not in application.stderr

    with start(user, OCLGRIND_BUILD_OPTIONS="-DV=1 -w") as application:
        seen = application.run("k.cl", OPTIONS, action="build")
        assert seen.kind == "driver-changed"
        assert "but OCLGRIND_BUILD_OPTIONS=-DV=1 -w is in the environment here" in seen.reason
    with start(user, HOME=str(user.folder), CLFARM_PATH="~/shipped") as application:
        assert application.run("k.cl", OPTIONS).kind == "hit"
    with start(user.use("mesa")) as application:
        assert application.run("k.cl", OPTIONS)[:2] == ("other-device", 7)


def test_a_required_miss_is_an_error_but_an_expected_failure_is_the_drivers(user, start):
    with start(user, **PREBUILT) as application:
        assert application.run("k.cl", "-DN=5 -Iinc")[2:4] == (BUILD_FAILURE, False)
        assert application.run("probe.cl")[2:4] == (BUILD_FAILURE, True)
    assert application.stderr.count("clfarm: k is not prebuilt for Oclgrind Simulator: ") == 1


@pytest.mark.parametrize("cache", ["1", "0"])
def test_threads_are_served_at_once_and_pocl_compiles_nothing(user, start, cache):
    with start(user.use("pocl"), POCL_DEBUG="llvm", POCL_KERNEL_CACHE=cache) as application:
        application.order("threads", "k.cl", OPTIONS)
        assert [application.answer()[:2] for _ in range(THREADS)] == [("hit", 7)] * THREADS
    assert POCL_COMPILES not in application.stderr


@pytest.mark.parametrize("driver", ["pocl", "oclgrind"])
def test_a_served_program_gives_its_binary_and_its_argument_names(user, start, driver):
    with start(user.use(driver)) as application:
        assert application.run("k.cl", OPTIONS, action="copy")[:2] == ("hit", 7)
        assert application.run("named.cl", "-cl-kernel-arg-info", action="name").value == len("o")


def test_a_binary_that_the_driver_refuses_means_a_build_from_source(user, start):
    folder = Folder(user.folder / "shipped")
    with start(user) as application:
        program_id = application.run("k.cl", OPTIONS).program_id
        for fingerprint in folder.fingerprints():
            label, _ = folder.read(fingerprint.id, program_id)
            folder.write(fingerprint, program_id, label, Binary(b"this is no program"))
        assert application.run("k.cl", OPTIONS)[:2] == ("rejected", 7)


def damages(rng, path, others):
    data = path.read_bytes()
    at = rng.randrange(len(data))
    yield "damaged", lambda: path.write_bytes(data[:at])
    yield "damaged", lambda: path.write_bytes(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
    yield "damaged", lambda: path.write_bytes(b"")
    yield "damaged", lambda: path.write_bytes(data.replace(b"\n", b"\r\n"))
    yield "damaged", lambda: (path.write_bytes(data), os.truncate(path, 2**40))
    yield "damaged", path.mkdir
    yield "damaged", lambda: os.mkfifo(path)
    yield "damaged", lambda: path.symlink_to(path.name)
    yield "newer-format", lambda: path.write_bytes(data.replace(b" 1 ", b" 2 ", 1))
    yield None, lambda: None
    for other in others:
        yield None, lambda other=other: shutil.copy(other, path)


def test_a_damaged_folder_always_gives_the_right_value_from_source(user, start):
    root, rng = user.folder / "shipped", Random(0)
    (own,) = (f.id for f in Folder(root).fingerprints() if f.fields["platform"] == "Oclgrind")
    with start(user, leaks=True) as application:
        program_id = application.run("k.cl", OPTIONS).program_id
        for path, kin in {
            root / own / f"{program_id}.bin": "*/*.bin",
            root / own / "rules": "*/rules",
            next(root.glob(f"manifests/*/{program_id}")): "manifests/*/*",
        }.items():
            data = path.read_bytes()
            for kind, damage in damages(rng, path, sorted({*root.glob(kin)} - {path})):
                path.unlink()
                damage()
                seen = application.run("k.cl", OPTIONS)
                assert (seen.value, seen.kind == "hit") == (7, False), path
                assert kind in (None, seen.kind), path
                path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)
                path.write_bytes(data)
        assert application.run("k.cl", OPTIONS).kind == "hit"
