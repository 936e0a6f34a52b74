"""A real farm for tests: Redis, Garage and as many workers as a test starts."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from clfarm import settings
from clfarm_farm.backend.connection import Farm
from clfarm_workers.local.servers import Servers
from tests.support import drivers


def eventually(condition, seconds=120):
    """Wait for a true value and return it. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def clean_environment():
    """This process's environment, less whatever could name another farm, home or driver."""
    dropped = ("CLFARM_", "AWS_", "OCL_ICD_FILENAMES")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
    return kept | {
        "CLFARM_TOOLS": str(settings.tools()),
        "CLFARM_CONFIG": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def processes_of(home):
    """The command line of each process that works in this home or names it, by process id."""
    variable, found = f"CLFARM_HOME={home}\0".encode(), {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            inside = Path(os.readlink(process / "cwd")).is_relative_to(home)
            if inside or variable in (process / "environ").read_bytes():
                found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
        except OSError:
            continue
    return found


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.servers = Servers(folder / "servers")
        self.workers = []

    def __enter__(self):
        self.servers.start()
        self.client = Farm(self.servers.address)
        return self

    def __exit__(self, *exception):
        try:
            for worker in self.workers:
                self.stop_worker(worker)
        finally:
            self.servers.stop()

    @property
    def variables(self):
        return self.servers.address.variables()

    def start_worker(self, *names, arguments=("--no-offline",), env=None):
        """A `clfarm worker` on these drivers, in a process group of its own, once it serves."""
        if len(names) == 1:
            drivers.need(names[0])
        environment = clean_environment() | drivers.variables(self.folder, *names) | self.variables
        log = self.folder / f"worker-{len(self.workers)}.log"
        with log.open("w") as output:
            worker = subprocess.Popen(
                [sys.executable, "-m", "clfarm_cli", "worker", *arguments],
                env=environment | (env or {}),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        worker.log = log
        self.workers.append(worker)

        def serving():
            assert worker.poll() is None, log.read_text()
            return any(row.pid == worker.pid for row in self.client.fleet.workers())

        eventually(serving)
        return worker

    def stop_worker(self, worker):
        if worker.poll() is None:
            os.killpg(worker.pid, signal.SIGCONT)
            worker.terminate()
        worker.wait(60)
