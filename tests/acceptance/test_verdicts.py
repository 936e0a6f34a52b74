"""Submitting, installing and publishing agree on whether a build is good enough."""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.farm import eventually
from tests.support.faults import builds_of, compilers
from tests.support.kernels import writes
from tests.support.user import User

PLAIN = '[[program]]\nsource = "k.cl"\nlocal_sizes = [1]\n'
TRIAL = (
    '[[program.trial]]\nkernel = "k"\nglobal_size = 1\narguments = [{buffer = "int", count = 1}]\n'
)
CLOCK = "__builtin_readcyclecounter()"
PUBLISH = ("publish", "--to", "site", "--url", "site", "--device", "pocl")


def install(user, *arguments):
    (device,) = user.json("install", *arguments)["devices"]
    return device


@pytest.mark.parametrize("built_before", [False, True])
def test_a_binary_whose_output_is_not_the_sources_is_neither_installed_nor_published(
    user, built_before
):
    user.write({"k.cl": writes(CLOCK), "clfarm.toml": PLAIN})
    if built_before:
        user.submit()
    user.write({"clfarm.toml": PLAIN + TRIAL})
    (build,) = user.submit(status=1)
    assert "the binary's output is not the source build's" in build["problems"][0]
    assert "its trial of k" in install(user)["missing"]["k"]
    assert "its trial of k" in user.clfarm(*PUBLISH, "--no-build", status=1).stderr
    if not built_before:
        assert "its trial of k fails" in install(user, "k.cl", "--local-size", 1)["missing"]["k"]
    assert not list(user.home.glob("binaries/*/*.bin"))


def test_an_earlier_release_does_not_stand_in_for_a_trial_that_fails(user):
    user.write({"k.cl": writes(CLOCK), "clfarm.toml": PLAIN})
    assert user.json(*PUBLISH)["devices"][0]["programs"] == ["k"]
    user.write({"clfarm.toml": PLAIN + TRIAL})
    assert "its trial of k" in user.clfarm(*PUBLISH, status=1).stderr


def signal_in_phase(worker, phase, number):
    def child():
        for pid in compilers(worker):
            with contextlib.suppress(OSError):
                report = json.loads(Path(f"/proc/{pid}/cwd/../report.json").read_bytes())
                if report["phase"] == phase and not report["done"]:
                    return pid
        return None

    os.kill(eventually(child), number)


@pytest.mark.parametrize(
    ("phase", "number"), [("finish", signal.SIGKILL), ("trial", signal.SIGALRM)]
)
def test_a_build_that_was_interrupted_once_is_not_reused_and_displaces_nothing(
    own_farm, owner, phase, number
):
    worker = own_farm.start_worker("pocl")
    busy = "int spin(void) { volatile int i = 0; while (++i < 1 << 28); return 1; }\n"
    source, project = (writes("spin()", busy), PLAIN + TRIAL)
    if phase == "finish":
        source, project = writes(1), PLAIN.replace("[1]", "[1, 2, 4]")
    owner.write({"k.cl": source, "clfarm.toml": project})

    def interrupted(*arguments):
        submit = owner.start("submit", "--json", *arguments)
        signal_in_phase(worker, phase, number)
        (build,) = builds_of(submit, status=int(phase == "trial"))
        assert build["problems"] or "finishing failed" in build["warnings"][0]

    interrupted()
    (good,) = owner.submit()
    assert (good["cached"], good["finished"]) == (False, True)
    interrupted("--rebuild")
    assert owner.submit() == [good | {"cached": True}]


def test_an_install_leaves_another_applications_binary_with_more_sizes_alone(user):
    user.write({"k.cl": writes(5)})
    assert user.json(*PUBLISH, "k.cl")["devices"][0]["unfinished"] == {}
    user.submit("k.cl", "--local-size", 1)
    assert install(user, "k.cl", "--local-size", 1)["installed"] == ["k"]
    assert install(user, "--lock", "clfarm.lock")["present"] == ["k"]
    ran = user.application()
    assert (ran["hit"], ran["value"], ran["compiled"]) == (True, 5, 0)


def test_a_release_keeps_its_finished_binary_when_the_farm_has_only_a_worse(own_farm, owner):
    worker = own_farm.start_worker("pocl")
    owner.write({"k.cl": writes(5), "clfarm.toml": PLAIN.replace("[1]", "[1, 2, 4]")})
    published = owner.json(*PUBLISH)["devices"]
    index = own_farm.client.index
    assert [index.drop(build) for build in index.everything()] == [True]
    submit = owner.start("submit", "--json")
    signal_in_phase(worker, "finish", signal.SIGKILL)
    assert "finishing failed" in builds_of(submit)[0]["warnings"][0]
    assert owner.json(*PUBLISH, "--no-build")["devices"] == published


def test_a_recorded_program_that_is_then_submitted_with_no_sizes_is_built_once(user):
    user.write({"k.cl": writes(6, "kernel void unused(global int *o) { o[0] = 1; }\n")})
    order = json.dumps({"source": "k.cl", "options": []})
    application = Path(__file__).parents[1] / "support/application.py"
    user.clfarm("run", "--record", "recording", "--", sys.executable, application, order)
    assert user.submit("--recording", "recording")[0]["finished"]
    (unsized,) = user.submit("k.cl")
    assert (unsized["cached"], unsized["finished"]) == (True, True)
    assert user.json(*PUBLISH, "k.cl", "--no-build")["devices"][0]["programs"] == ["k"]
    (recorded,) = user.submit("--recording", "recording")
    assert (recorded["cached"], recorded["finished"]) == (True, True)
    assert install(user, "--recording", "recording")["unfinished"] == {}
    assert user.application()["compiled"] == 0


def test_a_declared_size_that_the_build_lacks_is_a_warning_and_a_reason_to_build(user):
    user.write({"k.cl": writes(7)})
    user.submit("k.cl")
    ran = user.clfarm("install", "k.cl", "--local-size", 4, "--require", "--json")
    (device,) = json.loads(ran.stdout)["devices"]
    assert (device["installed"], device["unfinished"]) == (["k"], {})
    assert "generic code will run for some local sizes of k" in ran.stderr
    assert not user.submit("k.cl", "--local-size", 4)[0]["cached"]


@pytest.mark.parametrize("farm_named", [False, True])
def test_building_what_is_missing_needs_no_farm_and_starts_none(tmp_path, farm_named):
    gone = {"CLFARM_REDIS_URL": f"unix://{tmp_path}/gone", "CLFARM_S3_URL": "s3://gone"}
    user = User(tmp_path, gone if farm_named else {}).use("oclgrind")
    user.write({"k.cl": writes(8)})
    try:
        assert install(user, "k.cl", "--build-missing", "--require")["built"] == ["k"]
        assert install(user, "k.cl", "--build-missing", "--require")["present"] == ["k"]
        assert not (user.home / "farm").exists()
    finally:
        user.clfarm("down")
    assert user.application(env={"CLFARM_REQUIRE_PREBUILT": "1"})["value"] == 8
