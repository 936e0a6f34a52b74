import contextlib
import os
import signal

from clfarm.farm.fleet import Worker
from clfarm_workers import probe
from clfarm_workers.crew import Crew
from clfarm_workers.lineage import descendants
from clfarm_workers.post import Post
from tests.support import drivers
from tests.support.farm import eventually
from tests.support.faults import about, alive


def test_a_devices_process_that_is_stuck_is_replaced_and_a_live_one_is_not(own_farm, tmp_path):
    (station,) = probe.local_stations(os.environ | drivers.variables(tmp_path, "mesa")).stations
    worker = Worker("here", os.getpid(), station.device.queue, 1, True)
    post = Post(station, worker.name, worker.pid, str(tmp_path), 1, 2**30, 0.2, {})

    def processes():
        command = f"serve\0{tmp_path}"
        return [pid for pid in descendants(os.getpid()) if command in about(pid, "cmdline")]

    with contextlib.closing(Crew(own_farm.client)) as crew:
        crew.assign([(post, worker)])
        for _ in range(40):
            eventually(post.pulse.exists)
            crew.tick()
        (first,) = processes()
        assert own_farm.client.fleet.workers() == [worker]
        os.kill(first, signal.SIGSTOP)
        for _ in range(40):
            crew.tick()
        eventually(lambda: not alive(first), seconds=20)
        crew.tick()
        assert eventually(processes) != [first]
