"""Installed folders, releases and locks serve across versions, in both directions."""

import json
import shutil
from pathlib import Path

import pytest

from tests.compatibility.versions import TODAY, application, launch, serve
from tests.compatibility.workspace import ANSWER, DRIVERS, RECORDED_VALUE, SOURCES
from tests.support import drivers
from tests.support.kernels import writes
from tests.support.release import publish


@pytest.fixture(params=["released-to-today", "today-to-released"])
def direction(request, released, old, new):
    """The files that one version wrote, and the other version."""
    return (old, TODAY) if request.param == "released-to-today" else (new, released)


def with_binaries(version, workspace, folder):
    user = version.user(folder)
    user.write(SOURCES)
    shutil.copytree(workspace.home / "binaries", user.home / "binaries")
    return user


@pytest.mark.parametrize("driver", DRIVERS)
def test_an_installed_folder_serves_the_other_versions_build(direction, tmp_path, driver):
    written, reader = direction
    result = launch(with_binaries(reader, written, tmp_path).use(driver))
    assert (result["value"], result["hits"]) == (ANSWER, [True])


def test_an_installed_folder_serves_the_other_versions_run_and_enable(direction, tmp_path):
    written, reader = direction
    user = with_binaries(reader, written, tmp_path)
    result, counts = serve(user, application("--unmodified", RECORDED_VALUE))
    assert result["value"] == RECORDED_VALUE
    assert (counts["hits"], counts["misses"], counts["expected_failures"]) == (1, 0, 1)
    result = launch(user, "--enable", "--unmodified", RECORDED_VALUE)
    assert (result["value"], result["hits"]) == (RECORDED_VALUE, [False, True])


def test_the_other_version_lists_installed_binaries_and_fetches_none_again(direction, tmp_path):
    def programs(listing):
        return {
            (device["fingerprint"], program["program_id"], program["program"], program["finished"])
            for device in listing["devices"]
            for program in device["programs"]
        }

    written, reader = direction
    user = with_binaries(reader, written, tmp_path)
    assert programs(user.json("installed")) == programs(written.printed["installed"])
    (device,) = user.json("install", "--lock", written.work / "clfarm.lock")["devices"]
    assert (device["present"], device["installed"]) == (["k"], [])


def test_a_release_installs_with_the_other_version(direction, tmp_path):
    written, reader = direction
    user = reader.user(tmp_path)
    user.write(SOURCES)
    result = launch(user, "--lock", written.work / "clfarm.lock")
    assert (result["installed"], result["value"], result["hits"]) == (["k"], ANSWER, [True])


def test_what_a_released_release_lacks_is_built_from_its_published_sources(old, tmp_path):
    user = TODAY.user(tmp_path).use("oclgrind")
    old.copy(user, "site", "clfarm.lock")
    done = user.json("install", "--lock", "clfarm.lock", "--build-missing", "--require")
    assert [device["built"] for device in done["devices"]] == [["k"]]
    user.write(SOURCES)
    result = launch(user)
    assert (result["value"], result["hits"]) == (ANSWER, [True])


def test_a_released_application_uses_a_release_that_today_extends(released, old, tmp_path):
    drivers.need("mesa")
    with old.reopened(TODAY, "mesa") as author:
        # Otherwise the new driver's binary would be the released worker's.
        author.clfarm("submit", "--device", "mesa", "--rebuild")
        extended = author.json("publish", "--to", "site", "--device", "mesa")
        lock = (author.folder / "clfarm.lock").read_bytes()
        shutil.copytree(author.folder / "site", tmp_path / "site")
    assert lock == (old.work / "clfarm.lock").read_bytes()
    (added,) = extended["devices"]
    assert {*extended["fingerprints"]} == {
        *old.printed["publish"]["fingerprints"],
        added["fingerprint"],
    }

    (tmp_path / "clfarm.lock").write_bytes(lock)
    for driver in DRIVERS:
        user = released.user(tmp_path / driver).use(driver)
        user.write(SOURCES)
        result = launch(user, "--lock", tmp_path / "clfarm.lock")
        assert (result["installed"], result["value"], result["hits"]) == (["k"], ANSWER, [True])
    everything = user.json("install", "--lock", tmp_path / "clfarm.lock", "--all-devices")
    assert {one["fingerprint"] for one in everything["devices"]} == {*extended["fingerprints"]}


def test_a_program_with_an_unused_include_in_the_wrong_case_is_still_served(
    released, old, tmp_path
):
    files = {"k.cl": writes(7, '#ifdef NEVER\n#include "V.H"\n#endif\n'), "v.h": "#error taken\n"}
    installed, locked = TODAY.user(tmp_path / "installed"), TODAY.user(tmp_path / "locked")
    with old.reopened(released, "pocl") as author:
        author.write(files)
        lock, site = locked.folder / "k.lock", tmp_path / "site"
        where = ("--to", site, "--url", site, "--lock", lock)
        author.clfarm("publish", "k.cl", "--device", "pocl", *where)
        author.clfarm("install", "--lock", lock, "--dest", installed.home / "binaries")
    code = """import pathlib, clfarm, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
clfarm.build(context, pathlib.Path("k.cl"), lock=next(pathlib.Path().glob("*.lock"), None))
print(clfarm.lookups()[0].reason)"""
    for user in (installed, locked):
        user.write(files)
        assert user.python(code).stdout == "None\n"


def test_a_released_build_under_todays_run_is_counted_and_recorded(released, old, tmp_path):
    user = with_binaries(TODAY, old, tmp_path)
    result, counts = serve(user, application("--clfarm-from", *released.paths), record="kernels")
    assert any(Path(result["clfarm"]).is_relative_to(path) for path in released.paths)
    assert (result["value"], counts["hits"], counts["misses"]) == (ANSWER, 1, 0)
    (recorded,) = user.folder.glob("kernels/programs/*.json")
    program_id = old.printed["submit"]["builds"][0]["program_id"]
    assert [lookup["program_id"] for lookup in counts["lookups"]] == [program_id]
    assert json.loads(recorded.read_text())["id"] == program_id


def test_the_released_version_ignores_families_in_a_release_and_a_folder(released, user, tmp_path):
    user.write(SOURCES)
    published = publish(user, "k.cl", "-I", "inc", "-D", "FACTOR=6", "--family", "pocl:sse2")
    own, lower = (device["fingerprint"] for device in published["devices"])
    reader, lock = released.user(tmp_path / "reader"), user.folder / "clfarm.lock"
    reader.write(SOURCES)
    everything = reader.json("install", "--lock", lock, "--all-devices")["devices"]
    assert [device["fingerprint"] for device in everything] == [own]
    # Today's install completes what that one wrote, which can serve no family.
    done = user.json("install", "--lock", lock, "--all-devices", "--dest", reader.home / "binaries")
    assert {one["fingerprint"]: one["installed"] for one in done["devices"]} == {
        own: ["k"],
        lower: ["k"],
    }
    assert launch(reader)["hits"] == [True]
    assert {one["fingerprint"] for one in reader.json("installed")["devices"]} == {own, lower}
