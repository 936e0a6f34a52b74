import contextlib
import os
import signal
import subprocess
import threading

import pytest

from clfarm.programs.scan import scan
from clfarm.records import new_id
from clfarm_farm.backend.jobs import Job
from clfarm_workers.builder import capacity, probe
from clfarm_workers.builder.builder import Builder
from clfarm_workers.sandbox import messages, process_tree
from clfarm_workers.sandbox.forkserver import Forkserver
from tests.support import drivers
from tests.support.kernels import writes


@pytest.mark.parametrize(("cores", "gibibytes", "jobs"), [(3, 64, 3), (64, 9, 4), (64, 1, 1)])
def test_the_default_jobs_are_bounded_by_cores_and_by_memory(
    monkeypatch, tmp_path, cores, gibibytes, jobs
):
    # A container's own limits would hold too.
    monkeypatch.setattr(capacity, "Path", lambda name: tmp_path / "absent")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    monkeypatch.setattr(capacity, "memory", lambda: gibibytes * 2**30)
    assert capacity.default_jobs() == jobs


def test_a_process_tree_is_found_to_its_last_descendant():
    script = "sh -c 'sleep 60 & echo $$ $!; wait'; true"
    with subprocess.Popen(script, shell=True, stdout=subprocess.PIPE, process_group=0) as top:
        try:
            below = list(map(int, top.stdout.readline().split()))
            assert process_tree.descendants(top.pid) == below
        finally:
            os.killpg(top.pid, signal.SIGKILL)


def test_a_binary_over_the_cap_is_not_kept(monkeypatch, tmp_path):
    drivers.need("oclgrind")
    monkeypatch.setattr(messages, "MOST_BINARY_BYTES", 100)
    environ = os.environ | drivers.variables(tmp_path, "oclgrind")
    (local,) = probe.find_as_application(environ).local_devices
    snapshot, queue = scan(writes(1)), local.device.queue
    with contextlib.closing(Forkserver(environ)) as forkserver:
        job = Job(new_id("b"), snapshot.id, queue, queue, "k")
        builder = Builder(forkserver, local, tmp_path, 2**31)
        build = builder.build(job, snapshot, threading.Event()).build
    assert (build.status, build.binary) == ("crashed", None)
    assert build.message == "the binary is over the limit of 100 B"
