import contextlib
import os
import signal

from clfarm_farm.backend.fleet import Worker
from clfarm_workers.builder import probe
from clfarm_workers.sandbox.process_tree import descendants
from clfarm_workers.worker.device_workers import DeviceWorkers
from clfarm_workers.worker.worker_config import WorkerConfig
from tests.support import drivers
from tests.support.farm import eventually
from tests.support.faults import about, alive


def test_a_devices_process_that_is_stuck_is_replaced_and_a_live_one_is_not(own_farm, tmp_path):
    (local,) = probe.find_as_application(
        os.environ | drivers.variables(tmp_path, "mesa")
    ).local_devices
    worker = Worker("here", os.getpid(), local.device.queue, 1, True)
    config = WorkerConfig(local, worker.name, worker.pid, str(tmp_path), 1, 2**30, 0.2, {})

    def processes():
        command = f"serve\0{tmp_path}"
        return [pid for pid in descendants(os.getpid()) if command in about(pid, "cmdline")]

    with contextlib.closing(DeviceWorkers(own_farm.client)) as workers:
        workers.assign([(config, worker)])
        for _ in range(40):
            eventually(config.heartbeat.exists)
            workers.tick()
        (first,) = processes()
        assert own_farm.client.fleet.workers() == [worker]
        os.kill(first, signal.SIGSTOP)
        for _ in range(40):
            workers.tick()
        eventually(lambda: not alive(first), seconds=20)
        # It cannot be waited for until its other threads have ended too.
        assert eventually(lambda: workers.tick() or processes()) != [first]
