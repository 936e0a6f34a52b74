"""`clfarm install --lock`, `clfarm.install` and `clfarm installed`, on this machine's drivers."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from clfarm.binaries.folder import Folder
from clfarm.devices.discovery import discover
from clfarm.devices.fingerprint import Fingerprint
from tests.support import drivers
from tests.support.compiled import needs_compiler
from tests.support.farm import eventually
from tests.support.release import MadeRelease, serve
from tests.support.user import User

INSTALL = ("install", "--lock", "clfarm.lock")


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("device")).use("oclgrind")
    return discover(user.environment()).fingerprints[0]


@pytest.fixture
def user(tmp_path):
    return User(tmp_path, {"no_proxy": "127.0.0.1"}).use("oclgrind")


@pytest.fixture
def server(user):
    with serve(user.folder / "site") as running:
        yield running


def whole(user, release):
    """The programs that are installed; reading one that is damaged raises."""
    folder, fingerprint = Folder(user.home / "binaries"), release.fingerprint.id
    return [i for i in folder.program_ids(fingerprint) if folder.read(fingerprint, i)]


def test_a_thousand_programs_take_one_index_request_and_a_second_run_no_file(user, server, device):
    release = MadeRelease(user.folder, server.url, 1000, fingerprint=device)
    assert "installed 1,000 binaries, 33 min of compiling saved" in user.clfarm(*INSTALL).stdout
    index = f"/{release.lock.release}/{device.id}.json"
    assert [path for path in server.requests if not path.startswith("/files/")] == [index]
    assert len(whole(user, release)) == 1000
    server.requests.clear()
    assert len(user.json(*INSTALL)["devices"][0]["present"]) == 1000
    assert server.requests == [index]


def test_eight_installs_at_once_into_one_home_all_succeed(user, server, device):
    release = MadeRelease(user.folder, server.url, 40, fingerprint=device)
    # Each is held at the index until all have come, so that they really overlap.
    server.intercept = lambda request: not eventually(lambda: len(server.requests) >= 8)
    installs = [user.start(*INSTALL, "--require") for _ in range(8)]
    assert [(one.communicate()[1], one.returncode) for one in installs] == [("", 0)] * 8
    assert len(whole(user, release)) == 40


def test_a_killed_install_leaves_whole_binaries_and_the_next_one_finishes(user, server, device):
    release = MadeRelease(user.folder, server.url, 20, fingerprint=device)
    held = release.entries[7].file.name
    server.intercept = lambda request: held in request.path and request.stall()
    with user.start(*INSTALL) as install:
        eventually(lambda: len(whole(user, release)) == 19)
        install.send_signal(signal.SIGKILL)
    torn = user.home / "binaries" / device.id / "x.bin.0.partial"
    torn.write_bytes(b"clfarm-binary 1 ")
    os.utime(torn, (0, 0))
    server.intercept = lambda request: False
    assert user.json(*INSTALL)["devices"][0]["installed"] == ["p7"]
    assert not torn.exists()


def test_no_match_names_the_field_and_is_an_error_only_when_required(user, server, device):
    MadeRelease(user.folder, server.url, fingerprint=Fingerprint(device.fields | {"driver": "0.1"}))
    # As a public bucket does.
    server.intercept = lambda request: device.id in request.path and request.refuse(403)
    reason = f"driver 0.1 is now {device.fields['driver']}"
    ran = user.clfarm(*INSTALL, "--build-missing")
    assert f"not installed: p0, p1, p2: {reason}" in ran.stdout
    assert "the release has no sources, and there is no clfarm.toml" in ran.stderr
    assert reason in user.clfarm(*INSTALL, "--require", status=1).stderr


def test_a_bad_file_fails_the_command_after_the_summary(user, server, device):
    release = MadeRelease(user.folder, server.url, fingerprint=device)
    (release.site / release.entries[0].file.name).write_bytes(b"x")
    ran = user.clfarm(*INSTALL, status=1)
    assert "installed 2 binaries" in ran.stdout
    assert ran.stderr.startswith("clfarm: p0 is not installed: http")


@needs_compiler
def test_a_driver_that_crashes_costs_only_its_own_devices(user, device, tmp_path):
    MadeRelease(user.folder, "site", fingerprint=device)
    source = "#include <stdlib.h>\n__attribute__((constructor)) void die(void) { abort(); }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "broken.so"]
    subprocess.run(command, input=source, text=True, check=True)
    vendors = Path(drivers.variables(user.root, "oclgrind")["OCL_ICD_VENDORS"])
    (vendors / "broken.icd").write_text(f"{tmp_path / 'broken.so'}\n")
    ran = user.clfarm(*INSTALL, "--require")
    assert "installed 3 binaries" in ran.stdout
    assert "broken.icd cannot list its devices: the process died of signal 6" in ran.stderr
    assert "nothing was pruned" in user.clfarm("installed", "--prune", status=2).stderr


@pytest.mark.parametrize("frozen", [False, True])
def test_the_library_needs_no_farm_code_and_loads_a_driver_only_if_frozen(user, device, frozen):
    MadeRelease(user.folder, "site", fingerprint=device)
    code = f"""
import json, sys, clfarm
if {frozen}:
    sys.frozen, sys.executable = True, "the application"
print(json.dumps([clfarm.install("clfarm.lock", require=True)[0].installed, list(sys.modules)]))
"""
    names, modules = json.loads(user.python(code).stdout)
    assert len(names) == 3
    assert not {"clfarm_workers", "celery", "redis", "boto3", "typer"} & set(modules)
    assert ("pyopencl" in modules) == frozen


def test_pruning_removes_only_the_binaries_of_drivers_that_are_gone(user, device):
    old = Fingerprint(device.fields | {"driver": "0.1"})
    tuned = Fingerprint(device.fields | {"env:OCLGRIND_BUILD_OPTIONS": "-O0"})
    release = MadeRelease(user.folder, "site", fingerprint=device)
    for other in (old, tuned):
        release.writer.put_index(other, release.entries, {})
    release.writer.put_listing()
    user.clfarm(*INSTALL, "--all-devices")
    Folder(user.home / "binaries").path(device.id, release.entries[0].program).write_bytes(b"x")
    listing = user.clfarm("installed").stdout
    assert listing.count("p0, p1, p2") == 2
    assert "is damaged" in listing
    states = {d["fingerprint"]: d["state"] for d in user.json("installed", "--prune")["devices"]}
    assert states == {device.id: "here", tuned.id: "here", old.id: "pruned"}
    assert {path.name for path in (user.home / "binaries").iterdir()} == {device.id, tuned.id}


def test_installing_a_release_loads_neither_a_driver_nor_a_farm_client(user, device):
    MadeRelease(user.folder, "site", fingerprint=device)
    ran = user.run(sys.executable, "-X", "importtime", "-m", "clfarm_cli", *INSTALL, "--require")
    modules = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "clfarm.binaries.release.reader" in modules
    assert not {"pyopencl", "redis", "boto3", "celery"} & modules


def test_build_missing_needs_no_network_where_the_application_has_its_sources(user, device):
    MadeRelease(user.folder, "nowhere", fingerprint=device)
    assert "the release is not there" in user.clfarm(*INSTALL, "--build-missing", status=3).stderr
    source = "kernel void k(global int *o) { o[0] = 61; }"
    user.write({"k.cl": source, "clfarm.toml": '[[program]]\nsource = "k.cl"\n'})
    ran = user.clfarm(*INSTALL, "--build-missing", "--require")
    assert "installed 1 binary, 1 built here" in ran.stdout
    assert "warning: the release is not there" in ran.stderr
