"""What a worker's machine is like must not become a program's result, nor be open to it."""

import bisect
import contextlib
import os
import platform
import socket
import struct
import threading

import pytest

from clfarm.programs.scan import scan
from clfarm.programs.sizes import Sizes
from clfarm.records import new_id
from clfarm_farm.backend.jobs import Job
from clfarm_workers.builder import probe
from clfarm_workers.builder.builder import Builder
from clfarm_workers.sandbox.forkserver import Forkserver
from clfarm_workers.sandbox.interface import WorkerFault
from tests.support import drivers
from tests.support.disks import fill, small_disk
from tests.support.farm import eventually
from tests.support.faults import builds_of
from tests.support.kernels import writes

SENDS = """
long call(long number, long a, long b, long c, long d, long e, long f) {{
    long answer;
    __asm__ volatile("mov %5, %%r10; mov %6, %%r8; mov %7, %%r9; syscall"
        : "=a"(answer) : "a"(number), "D"(a), "S"(b), "d"(c), "r"(d), "r"(e), "r"(f)
        : "rcx", "r8", "r9", "r10", "r11", "memory");
    return answer;
}}
kernel void k(global int *o) {{
    uchar address[] = {{{address}}};
    long opened = call(41, {family}, 2, 0, 0, 0, 0);
    call(44, opened, (long)address, 1, 0, (long)address, sizeof address);
    o[0] = opened < 0;
}}
"""
TRIAL = """[[program]]
source = "k.cl"
trial = {kernel = "k", global_size = 1, arguments = [{buffer = "int", count = 1}]}
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernel holds x86-64 instructions")
@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX], ids=["udp", "unix"])
def test_a_trial_on_a_cpu_reaches_no_socket(user, family):
    with socket.socket(family, socket.SOCK_DGRAM) as listener:
        if family == socket.AF_INET:
            listener.bind(("127.0.0.1", 0))
            rest = struct.pack("!H4s8x", listener.getsockname()[1], socket.inet_aton("127.0.0.1"))
        else:
            listener.bind(rest := b"\0clfarm-test-" + os.urandom(8).hex().encode())
        address = ", ".join(map(str, struct.pack("=H", family) + rest))
        user.write(
            {"k.cl": SENDS.format(address=address, family=int(family)), "clfarm.toml": TRIAL}
        )
        listener.setblocking(False)
        assert user.application()["value"] == 0
        assert listener.recv(1)
        assert user.submit()[0]["trials"][0]["seconds"]
        with pytest.raises(BlockingIOError):
            listener.recv(1)


@pytest.mark.parametrize("name", ["with space", "quote's é"])
def test_a_temporary_folder_may_have_any_name(own_farm, owner, hire, tmp_path, name):
    (tmp_path / name).mkdir()
    hire("pocl", "mesa", jobs=2, env={"TMPDIR": str(tmp_path / name)})
    eventually(lambda: len(own_farm.client.fleet.workers()) == 2)
    source = writes("V + W", '#include NAME\n#include "inc/w.h"\n')
    owner.write(
        {"k.cl": source, "inc/v.h": "#define V 1\n", "inc/w.h": "#warning here\n#define W 2\n"}
    )
    builds = owner.json("submit", "k.cl", "-I", "inc", "-D", "NAME=<v.h>")["builds"]
    assert [build["status"] for build in builds] == ["ok", "ok"]
    assert {said["file"] for build in builds for said in build["diagnostics"]} == {"inc/w.h"}


def test_a_nearly_full_disk_is_the_workers_fault_and_the_job_waits_for_room(
    own_farm, owner, hire, tmp_path
):
    with small_disk(tmp_path / "disk", "96m") as disk:
        worker = hire("pocl", env={"TMPDIR": str(disk), "CLFARM_LEASE_SECONDS": "15"})
        filler = fill(disk, leaving=48 * 1024)
        owner.write({"k.cl": writes(1)})
        submit = owner.start("submit", "k.cl", "--local-size", 1, "--json")
        eventually(lambda: submit.poll() is not None or "taking no job" in worker.log.read_text())
        filler.unlink()
        (build,) = builds_of(submit)
        own_farm.stop_worker(worker)
    assert (build["status"], build["finished"], build["attempt"] > 1) == ("ok", True, True)
    assert f"{disk} has only" in worker.log.read_text()


@pytest.mark.parametrize("driver", ["pocl", "mesa"])
def test_a_disk_that_is_just_too_full_never_becomes_a_result(tmp_path, driver):
    drivers.need(driver)
    environ, snapshot = os.environ | drivers.variables(tmp_path, driver), scan(writes(1))
    (local,) = probe.find_as_application(environ).local_devices
    queue = local.device.queue
    job = Job(new_id("b"), snapshot.id, queue, queue, "k", sizes=Sizes(((1, 1, 1),)))

    def suffices(pages):
        filler = fill(disk, leaving=pages * 4096)
        try:
            build = builder.build(job, snapshot, threading.Event()).build
        except (WorkerFault, OSError):
            return False
        finally:
            filler.unlink()
        assert (build.status, build.unfinished) == ("ok", None)
        return True

    with (
        small_disk(tmp_path / "disk", "32m") as disk,
        contextlib.closing(Forkserver(environ)) as forkserver,
    ):
        builder = Builder(forkserver, local, disk, 2**31)
        least = bisect.bisect_left(range(4096), True, key=suffices)
        assert 0 < least < 4096
        for pages in range(max(least - 8, 0), least):
            suffices(pages)
