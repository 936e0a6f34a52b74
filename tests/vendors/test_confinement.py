"""What a confined child may reach for a GPU's driver."""

import os

import pytest

from clfarm_cli.app import assemble
from clfarm_workers.builder import probe
from clfarm_workers.local import connect
from clfarm_workers.sandbox import landlock
from clfarm_workers.sandbox.allowed_paths import AllowedPaths
from clfarm_workers.worker import log_format, supervisor
from tests.support.shim import INTEL, RADEON, shim

NAMES = "/usr/share/libdrm/amdgpu.ids"

pytestmark = pytest.mark.skipif(not landlock.version(), reason="needs Landlock")


@pytest.mark.skipif(not os.path.exists(NAMES), reason="needs libdrm")
def test_a_radeon_can_read_its_name_and_reach_the_drivers_of_wsl(tmp_path):
    survey = probe.find_devices(os.environ | shim(tmp_path, "mesa", **RADEON, NEEDS=NAMES))
    assert survey.problems == []
    assert "/dev/dxg" in survey.local_devices[0].setup.device_files


def test_a_worker_offers_a_driver_once_the_file_that_it_needs_is_allowed(tmp_path, monkeypatch):
    (data := tmp_path / "data").touch()
    for name, value in shim(tmp_path, "oclgrind", **INTEL, NEEDS=data).items():
        monkeypatch.setenv(name, value)
    offered = []

    def survey_only(farm, choices):
        offered.append(supervisor._DriverWatch(choices).survey())

    monkeypatch.setattr(supervisor, "supervise", survey_only)
    monkeypatch.setattr(connect, "connect_for_worker", lambda: None)
    monkeypatch.setattr(log_format, "start_logging", lambda: None)
    for flags in ([], ["--allow-path", str(data), "--allow-path", "/dev/full"]):
        with pytest.raises(SystemExit, match="0"):
            assemble("worker")(["worker", "--no-offline", *flags], prog_name="clfarm")
    without, (allowed,) = offered
    assert (without, "/dev/full" in allowed.setup.device_files) == ([], True)


def test_only_what_lies_under_dev_may_be_written(tmp_path):
    (link := tmp_path / "link").symlink_to("/dev/full")
    allowed = AllowedPaths.named_in({"CLFARM_ALLOW_PATH": f"{link}::/dev/../etc"})
    assert allowed == (("/etc",), ("/dev/full",))
