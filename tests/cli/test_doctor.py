import json
import os
import subprocess
import sys

import pytest

from clfarm.devices.fingerprint import Fingerprint
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.fleet import Worker
from clfarm_farm.builds.device import Device
from clfarm_workers.doctor.farm_checks import check_farm
from clfarm_workers.doctor.shown_settings import shown_settings
from tests.support import drivers

SYSTEM_POCL = "/etc/OpenCL/vendors/pocl.icd"


def doctor(*options, **variables):
    command = [sys.executable, "-m", "clfarm_cli", "doctor", *options]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.stderr == ""
    return done


def findings(done, result):
    checks = json.loads(done.stdout)["checks"]
    return [(one["subject"], one["finding"]) for one in checks if one["result"] == result]


def troubles(address, devices=()):
    checks = check_farm(Farm(address), devices)
    return [(one.subject, one.result, one.finding) for one in checks if one.result != "ok"]


def card(driver):
    fields = {"module": "nvidia", "platform": "NVIDIA CUDA", "device": "H100", "driver": driver}
    return Device(Fingerprint(fields))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CLFARM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CLFARM_CONFIG", str(tmp_path / "config.toml"))
    for name in ("CLFARM_REDIS_URL", "CLFARM_S3_URL"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture
def own_servers(own_farm):
    return own_farm.servers


@pytest.fixture
def no_drivers(tmp_path, monkeypatch):
    (tmp_path / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    return tmp_path / "vendors"


def test_it_lists_devices_and_settings_and_starts_no_farm(home, tmp_path):
    (tmp_path / "config.toml").write_text('kept_size = "1G"\n')
    done = doctor("--json", POCL_WORK_GROUP_METHOD="loops", **drivers.variables(tmp_path, "pocl"))
    assert done.returncode == 0
    assert "Portable Computing Language" in str(findings(done, "ok"))
    assert "POCL_WORK_GROUP_METHOD" in dict(findings(done, "warning"))["variables"]
    origins = {one["name"]: one["origin"] for one in json.loads(done.stdout)["settings"]}
    assert (origins["home"], origins["log"]) == ("CLFARM_HOME", "default")
    assert origins["kept_size"] == str(tmp_path / "config.toml")
    assert not (home / "farm").exists()


def test_pocl_without_a_linker_fails(tmp_path):
    if not os.path.exists(SYSTEM_POCL):
        pytest.skip("needs a distribution's PoCL, which takes its linker from PATH")
    done = doctor("--json", OCL_ICD_VENDORS=SYSTEM_POCL, PATH=str(tmp_path))
    assert done.returncode == 1
    assert "linker" in dict(findings(done, "failed"))


def test_a_driver_that_is_missing_is_a_warning_with_a_remedy(no_drivers):
    done = doctor()
    assert done.returncode == 0
    assert "no OpenCL driver" in done.stdout
    assert "Remedy (drivers)" in done.stdout


@pytest.mark.parametrize(
    ("config", "cause"),
    [("colour = 1", "colour"), ('s3_url = "s3://farm"', "CLFARM_REDIS_URL is not set")],
)
def test_bad_settings_are_a_failed_check(config, cause, tmp_path, no_drivers):
    (tmp_path / "config.toml").write_text(config)
    done = doctor("--json")
    assert done.returncode == 1
    assert cause in dict(findings(done, "failed"))["settings"]


def test_a_sound_farm_passes_and_a_stopped_one_fails_with_no_secret_shown(own_servers, no_drivers):
    address = own_servers.address
    sound = doctor(**address.variables())
    assert sound.returncode == 0
    assert list(Farm(address).store.bucket.list("")) == []
    own_servers.stop()
    stopped = doctor("--json", **address.variables())
    assert stopped.returncode == 1
    assert dict(findings(stopped, "failed")).keys() == {"redis", "bucket"}
    password = address.redis_url.split("@")[0].rpartition(":")[2]
    for secret in password, address.aws["AWS_SECRET_ACCESS_KEY"], address.aws["AWS_ACCESS_KEY_ID"]:
        assert secret not in sound.stdout + stopped.stdout


def test_a_redis_that_may_lose_jobs_and_a_missing_bucket_fail(own_servers):
    address = own_servers.address
    Farm(address).redis.call("CONFIG", "SET", "appendonly", "no")
    Farm(address).redis.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    found = troubles(Address(address.redis_url, "s3://absent", address.aws))
    bucket, appendonly, eviction = (text for _, result, text in found if result == "failed")
    assert "s3://absent" in bucket
    assert "appendonly is off" in appendonly
    assert "allkeys-lru" in eviction


def test_workers_that_are_away_and_devices_with_no_match_are_named(own_servers):
    address, served = own_servers.address, card("580")
    fleet, worker = Farm(address).fleet, Worker("gpu1", 1, served.queue, slots=1, confined=True)
    assert troubles(address) == [("workers", "warning", "the farm has no worker")]
    fleet.announce([(served, worker)])
    assert troubles(address, [served]) == []
    ((subject, _, finding),) = troubles(address, [card("590")])
    assert (subject, finding.endswith("driver 580 is now 590")) == ("match", True)
    fleet.leave([worker])
    assert "no worker for H100" in str(troubles(address))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://:hunter 2@farm:6379/0", "redis://***@farm:6379/0"),
        ("rediss://farm/0?password=hunter2", "rediss://farm/0"),
        ("redis://:hunter2", "***"),
        ("hunter2@farm", "***"),
    ],
)
def test_a_password_is_hidden_however_the_url_is_mistyped(url, shown, monkeypatch):
    monkeypatch.setenv("CLFARM_REDIS_URL", url)
    assert {one.name: one.value for one in shown_settings()}["redis_url"] == shown
