"""From `clfarm publish` on a real farm to an application that compiles nothing."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from clfarm_farm.backend import submitting, waiting
from clfarm_farm.backend.bucket import Bucket
from clfarm_farm.builds.request import Terms
from clfarm_farm.releases import publishing
from clfarm_farm.releases.release_record import kept_releases
from clfarm_farm.releases.signing_key import SigningKey
from clfarm_workers.local.state import FarmFolder
from tests.support import drivers
from tests.support.farm import Cluster
from tests.support.release import customer, publish, serve
from tests.support.user import User

EXAMPLES = Path(__file__).parents[2] / "examples"
PREBUILT = {"CLFARM_REQUIRE_PREBUILT": "1"}
INSTALL = ("install", "--lock", "clfarm.lock")


def kernel(value):
    return f"kernel void k(global int *o) {{ o[0] = {value}; }}\n"


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("driver", ["pocl", pytest.param("nvidia", marks=pytest.mark.gpu)])
def test_the_example_runs_prebuilt_from_a_web_server_after_the_farm_has_gone(tmp_path, driver):
    drivers.need(driver)
    with serve(tmp_path / "site") as server:
        with Cluster(tmp_path / "farm") as farm:
            farm.start_worker(driver)
            author = User(tmp_path / "author", farm.variables).use(driver)
            shutil.copytree(EXAMPLES / "pathtracer", author.folder, dirs_exist_ok=True)
            author.clfarm("publish", "--to", tmp_path / "site", "--url", server.url)
        user = customer(author)
        render = (sys.executable, EXAMPLES / "pathtracer/render.py", "--samples", "1")
        assert "NotPrebuiltError" in user.run(*render, env=PREBUILT, status=1).stderr
        (device,) = user.json(*INSTALL, "--require")["devices"]
    assert (device["installed"], device["unfinished"]) == (["trace"], {})
    assert "from a prebuilt binary" in user.run(*render, env=PREBUILT).stdout
    assert (user.folder / "spheres.png").read_bytes().startswith(b"\x89PNG")


def test_damage_or_a_changed_driver_builds_from_source_until_the_next_install(user):
    user.use("oclgrind").write({"k.cl": kernel(51)})
    publish(user, "k.cl")
    other = customer(user, "k.cl")
    other.clfarm(*INSTALL)
    (binary,) = other.home.glob("binaries/*/*.bin")
    binary.write_bytes(binary.read_bytes()[:-9])
    ran = other.application()
    assert (ran["value"], ran["hit"], "is damaged" in ran["reason"]) == (51, False, True)
    other.clfarm(*INSTALL)
    assert other.application(env=PREBUILT)["value"] == 51

    other.variables["OCLGRIND_BUILD_OPTIONS"] = "-O0"
    ran = other.application()
    assert (ran["value"], ran["reason"]) == (51, "OCLGRIND_BUILD_OPTIONS=-O0, built without it")
    assert other.json(*INSTALL, "--build-missing", "k.cl")["devices"][0]["built"] == ["k"]
    assert other.application(env=PREBUILT)["value"] == 51


def test_a_later_device_with_options_of_its_own_joins_under_the_same_lock(user, farm, monkeypatch):
    toml = 'name = "later"\n[[program]]\nsource = "k.cl"\ndefines = { V = 52 }\n'
    user.write({"k.cl": kernel("V"), "clfarm.toml": toml + "device.mesa.defines = { V = 53 }\n"})
    publish(user.use("oclgrind"))
    lock, other = (user.folder / "clfarm.lock").read_bytes(), customer(user, "k.cl").use("mesa")

    # With no checkout, as a nightly run does it.
    monkeypatch.setenv("CLFARM_SIGNING_KEY", (user.home / "keys/signing-key").read_text())
    client, devices = farm.client, farm.client.fleet.select(["mesa"])
    (record,) = kept_releases(client, "later")
    with pytest.raises(publishing.IncompleteError):
        publishing.extend(client, record, devices)
    requests = publishing.requests_of(client, record)
    result = waiting.wait(client, *submitting.submit(client, "later", requests, devices, Terms()))
    publishing.extend(client, record, devices)
    other.clfarm(*INSTALL, "--require")
    assert other.application(options=["-DV=53"], env=PREBUILT)["value"] == 53
    (record,) = kept_releases(client, "later")
    assert record.covers(devices[0].fingerprint.id)
    assert len(record.builds) == 2
    assert result.rows[0].build.id in record.builds

    before = files(user.root / "site")
    assert len(publish(user.use("mesa"))["fingerprints"]) == 2
    assert (user.folder / "clfarm.lock").read_bytes() == lock
    assert files(user.root / "site") == before


def test_version_two_leaves_version_one_alone_and_needs_the_locks_key(user):
    user.use("oclgrind").write({"k.cl": kernel(54)})
    first = publish(user, "k.cl")
    before = files(user.root / "site")
    assert not any(b"o[0]" in data or "sources" in path.name for path, data in before.items())
    user.write({"k.cl": kernel(55)})
    wrong = {"CLFARM_SIGNING_KEY": "clfarm-key-1:" + "1" * 64}
    assert f"names key {first['public_key'][:12]}" in publish(user, "k.cl", env=wrong, status=2)
    assert publish(user, "k.cl")["release"] != first["release"]
    assert before.items() < files(user.root / "site").items()


def test_an_incomplete_release_is_refused_but_an_expected_failure_is_installed(user):
    toml = '[[program]]\nsource = ["k.cl", "bad.cl"]\n'
    toml += '[[program]]\nsource = "probe.cl"\nexpect_failure = true\n'
    sources = {"k.cl": kernel(56), "bad.cl": kernel("bad"), "probe.cl": kernel("probe")}
    user.use("oclgrind").write({**sources, "clfarm.toml": toml})
    assert "lacks bad on Oclgrind Simulator (it does not compile" in publish(user, status=1)
    assert not (user.root / "site").exists()
    assert not (user.folder / "clfarm.lock").exists()
    publish(user, "--allow-incomplete")
    other = customer(user, *sources, "clfarm.toml")
    (device,) = other.json(*INSTALL)["devices"]
    assert (device["installed"], device["expected_failures"]) == (["k"], ["probe"])
    assert device["missing"] == {"bad": "the release lacks it, as it does not compile"}
    built = other.clfarm(*INSTALL, "--build-missing", status=1)
    assert "it does not compile here: bad.cl:1: use of undeclared identifier" in built.stderr


def test_an_unknown_driver_is_built_for_from_the_sources_in_the_release(user):
    source = '#include "v.h"\n' + kernel("V")
    toml = '[[program]]\nsource = "k.cl"\n[[program]]\nname = "only"\nsource = "k.cl"\n'
    toml += 'options = "-DX"\ndevice.mesa.skip = true\n'
    user.use("oclgrind").write({"k.cl": source, "v.h": "#define V 57\n", "clfarm.toml": toml})
    publish(user, "--with-sources")
    other = customer(user).use("mesa")
    (device,) = other.json(*INSTALL, "--build-missing", "--require")["devices"]
    assert device["built"] == ["k"]
    other.write({"k.cl": source, "v.h": "#define V 57\n"})
    ran = other.application(env=PREBUILT)
    assert (ran["value"], ran["compiled"]) == (57, 0)
    assert not (other.home / "farm").exists()


def test_two_publishers_at_once_fill_one_s3_prefix(user, farm, tmp_path):
    user.use("mesa").write({"k.cl": kernel(58)})
    user.variables["CLFARM_SIGNING_KEY"] = line = "clfarm-key-1:" + "2" * 64
    address = farm.servers.address
    to, copy = f"{address.s3_url}/public", tmp_path / "copy"
    command = ("publish", "k.cl", "--to", to, "--url", copy, "--json", "--device")
    both = [user.start(*command, name) for name in ("mesa", "oclgrind")]
    first, second = (json.loads(one.communicate()[0]) for one in both)
    assert first["public_key"] == SigningKey(line, "").public
    bucket = Bucket(to, address.aws)
    for item in bucket.list(""):
        (copy / item.key).parent.mkdir(parents=True, exist_ok=True)
        (copy / item.key).write_bytes(bucket.get(item.key))
    devices = customer(user).json(*INSTALL, "--all-devices")["devices"]
    assert [device["installed"] for device in devices] == [["k"], ["k"]]
    record = json.loads(farm.client.store.bucket.get(f"releases/{second['release']}.json"))
    assert len(record["builds"]) == len(record["places"][0]["fingerprints"]) == 2


def test_the_farm_route_fills_a_store_that_an_application_loads_from(user, tmp_path):
    user.use("oclgrind").write({"k.cl": kernel(59), "new.cl": kernel(60)})
    (build,) = user.submit("k.cl")
    store = tmp_path / "store"
    install = ("install", "k.cl", "new.cl", "--dest", store, "--require")
    everywhere = user.json(*install, "--all-devices", status=1)["devices"]
    assert len(everywhere) > 1
    assert [d["fingerprint"] for d in everywhere if d["installed"]] == [build["fingerprint"]]
    assert user.json(*install, "--build-missing")["devices"][0]["built"] == ["new"]
    before = files(store)
    assert user.application("new.cl", env=PREBUILT | {"CLFARM_PATH": str(store)})["value"] == 60
    assert files(store) == before


def test_the_example_package_installs_at_its_first_start_or_from_its_postinst(user):
    shutil.copytree(EXAMPLES / "package", user.folder, dirs_exist_ok=True)
    publish(user.use("mesa"), "src/squares/clfarm.toml")
    variables = {"PYTHONPATH": str(user.folder / "src"), "PREFIX": sys.prefix, **PREBUILT}
    squares = (sys.executable, "-m", "squares")
    first, second = (User(user.root / name, variables).use("mesa") for name in ("one", "two"))
    assert first.run(*squares).stdout == "0 1 4 9 16 25 36 49\n"
    second.run("sh", user.folder / "postinst", "configure")
    shutil.rmtree(user.root / "site")
    for other in (first, second):
        ran = other.run(*squares)
        assert (ran.stdout, ran.stderr) == ("0 1 4 9 16 25 36 49\n", "")


def test_a_local_farm_that_publish_starts_does_not_inherit_the_key(tmp_path, monkeypatch):
    user = User(tmp_path, {"CLFARM_SIGNING_KEY": "clfarm-key-1:" + "3" * 64}).use("oclgrind")
    user.write({"k.cl": kernel(62)})
    monkeypatch.setenv("CLFARM_HOME", str(user.home))
    try:
        publish(user, "k.cl")
        processes = FarmFolder().read().processes
        pids = {process.pid for process in processes.values()} - {0}
        assert processes["worker"].pid in pids
        for pid in pids:
            assert b"clfarm-key" not in Path(f"/proc/{pid}/environ").read_bytes()
    finally:
        user.clfarm("down")
