"""Machines with several devices, machines that are away, and drivers that change."""

import os
import signal
from pathlib import Path

import pytest

from clfarm.devices.icd import icd_files
from clfarm_farm.backend import waiting
from clfarm_workers.local.tools import pocl_environment
from tests.support import drivers
from tests.support.farm import eventually
from tests.support.faults import alive, builds_of, pause_compiler, slow
from tests.support.jobs import submit
from tests.support.kernels import writes


def test_devices_share_one_job_in_turns_and_nightly_work_waits_for_both(own_farm, hire):
    drivers.need("oclgrind")
    farm, worker = own_farm.client, hire("mesa", "oclgrind")
    mesa, oclgrind = (farm.fleet.select([name]) for name in ("mesa", "oclgrind"))

    def order_of(*submissions):
        """They are all queued while the machine's one slot is taken."""
        submit(farm, {"blocker": slow()}, mesa)
        resume = pause_compiler(worker)
        queued = [
            submit(farm, {name: writes(1) for name in names}, devices, nightly=nightly)
            for names, devices, nightly in submissions
        ]
        folder = Path(os.readlink(f"/proc/{resume.pid}/cwd")).parents[2]
        eventually(lambda: len(list(folder.glob("line/[0-9]*"))) == 2)
        assert len(farm.jobs.running()) == 1
        resume()
        builds = [row.build for result in queued for row in waiting.wait(farm, result).rows]
        assert {build.beside for build in builds} == {0}
        return "".join(build.name[0] for build in sorted(builds, key=lambda build: build.ended))

    assert order_of((["n"], oclgrind, True), (["i1", "i2"], mesa, False)) == "iin"
    turns = order_of((["m1", "m2"], mesa, False), (["o1", "o2"], oclgrind, False))
    assert turns in ("momo", "omom")


def test_a_device_that_is_away_is_named_at_once_and_builds_when_it_returns(own_farm, owner, hire):
    own_farm.stop_worker(hire())
    owner.write({"k.cl": writes(1)})
    waiter = owner.start("submit", "k.cl", "--json")
    assert "llvmpipe" in next(line for line in waiter.stderr if "has no worker now" in line)
    hire()
    assert builds_of(waiter)[0]["status"] == "ok"


def test_a_driver_swapped_behind_the_workers_back_builds_nothing_as_the_old_one(
    own_farm, hire, tmp_path
):
    drivers.need("oclgrind")
    farm, link = own_farm.client, tmp_path / "driver.so"
    link.symlink_to(drivers.library("oclgrind"))
    (tmp_path / "driver.icd").write_text(f"{link}\n")
    worker = hire(env={"OCL_ICD_VENDORS": str(tmp_path)})
    (old,) = farm.fleet.select()
    process = eventually(lambda: Path(f"/proc/{worker.pid}/task/{worker.pid}/children").read_text())

    # With the supervisor stopped, only the build child can notice.
    os.kill(worker.pid, signal.SIGSTOP)
    link.unlink()
    link.symlink_to(os.devnull)
    result = submit(farm, {"k": writes(1)}, [old])
    eventually(lambda: not alive(int(process)))
    assert (farm.jobs.queued(old.queue), farm.index.count(old.queue)) == (1, 0)

    link.unlink()
    link.symlink_to(drivers.library("oclgrind"))
    os.kill(worker.pid, signal.SIGCONT)
    build = waiting.wait(farm, result).rows[0].build
    assert (build.status, build.attempt) == ("ok", 1)


def test_an_upgrade_retires_the_old_fingerprint_and_disturbs_no_other_device(own_farm, owner, hire):
    upgrade = Path(icd_files(pocl_environment())[0]).read_text()
    if drivers.library("pocl") == upgrade.strip():
        pytest.skip("this machine has only one version of PoCL")
    farm, worker = own_farm.client, hire("pocl", "mesa")
    (old,) = farm.fleet.select(["pocl"])
    other = submit(farm, {"k": slow()}, farm.fleet.select(["mesa"]))
    resume = pause_compiler(worker)
    owner.write({"k.cl": writes(1)})
    waiter = owner.start("submit", "k.cl", "--device", "pocl")
    eventually(lambda: farm.jobs.queued(old.queue))

    (own_farm.folder / "vendors-pocl-mesa" / "pocl.icd").write_text(upgrade)
    assert "is not expected back: its driver changed" in waiter.communicate(timeout=100)[1]
    assert waiter.returncode == 3
    (new,) = farm.fleet.select(["pocl"])
    assert new != old
    assert alive(resume.pid)
    resume()
    assert waiting.wait(farm, other).rows[0].build.status == "ok"
