import contextlib
import os
import signal
import subprocess
import threading

import pytest

from clfarm.farm.jobs import Job
from clfarm.programs.scan import scan
from clfarm.records import new_id
from clfarm_workers import lineage, machine, probe
from clfarm_workers.builder import Builder
from clfarm_workers.child import order
from clfarm_workers.child.nursery import Nursery
from tests.support import drivers
from tests.support.kernels import writes


@pytest.mark.parametrize(("cores", "gibibytes", "jobs"), [(1, 64, 1), (64, 3, 1), (64, 1, 1)])
def test_the_default_jobs_are_bounded_by_cores_and_by_memory(monkeypatch, cores, gibibytes, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    monkeypatch.setattr(machine, "memory", lambda: gibibytes * 2**30)
    assert machine.default_jobs() == jobs


@pytest.mark.parametrize("listed", {lineage._KERNEL_LISTS_CHILDREN, False})
def test_a_process_tree_is_found_whether_or_not_the_kernel_lists_children(monkeypatch, listed):
    monkeypatch.setattr(lineage, "_KERNEL_LISTS_CHILDREN", listed)
    script = "sh -c 'sleep 60 & echo $$ $!; wait'; true"
    with subprocess.Popen(script, shell=True, stdout=subprocess.PIPE, process_group=0) as top:
        try:
            below = list(map(int, top.stdout.readline().split()))
            assert lineage.descendants(top.pid) == below
        finally:
            os.killpg(top.pid, signal.SIGKILL)


def test_a_binary_over_the_cap_is_not_kept(monkeypatch, tmp_path):
    drivers.need("oclgrind")
    monkeypatch.setattr(order, "MOST_BINARY_BYTES", 100)
    environ = os.environ | drivers.variables(tmp_path, "oclgrind")
    (station,) = probe.local_stations(environ).stations
    snapshot, queue = scan(writes(1)), station.device.queue
    with contextlib.closing(Nursery(environ)) as nursery:
        job = Job(new_id("b"), snapshot.id, queue, queue, "k")
        builder = Builder(nursery, station, tmp_path, 2**31)
        build = builder.build(job, snapshot, threading.Event()).build
    assert (build.status, build.binary) == ("crashed", None)
    assert build.message == "the binary is over the limit of 100 B"
