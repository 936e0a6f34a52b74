"""The local farm's processes: Redis, Garage, the worker, the scheduler, and their watchdog."""

import os
import sys
from collections.abc import Mapping

from clfarm import settings
from clfarm_workers.local.background_process import Process
from clfarm_workers.local.servers import Servers
from clfarm_workers.local.state import FarmFolder, Mode, State

WORKER_GRACE = 30
# The farm's processes run in its folder, so as to keep none of the user's busy.
_PATH_VARIABLES = ("PYTHONPATH", "LD_LIBRARY_PATH", "OCL_ICD_VENDORS", "CLFARM_CONFIG")


class FarmProcesses:
    """Made anew under each hold of the folder's control, as others change what it reads."""

    def __init__(self, folder: FarmFolder, before: State | None) -> None:
        self.folder = folder
        self._before = before
        self.servers = Servers(folder.path)
        self.worker = Process(folder.path, "worker", WORKER_GRACE)
        self.scheduler = Process(folder.path, "scheduler", grace=10)
        self.watchdog = watchdog_process(folder)
        servers = self.servers.garage.process, self.servers.redis.process
        self._all = (self.watchdog, self.scheduler, self.worker, *servers)
        for process in self._all:
            if before and process.name in before.processes:
                process.known = before.processes[process.name]

    def start_servers(self) -> None:
        """Start those that do not run, and stop the clients of one that had to move."""
        for server in (self.servers.redis, self.servers.garage):
            if self._before is None:
                server.start()
            elif not server.pid:
                server.start()
                if self._before.address != self.servers.address:
                    self.worker.stop()
                    self.scheduler.stop()

    def start_watchdog(self) -> None:
        self.watchdog.start(
            _python("clfarm_workers.local.watchdog"), _child_environment(os.environ)
        )

    def start_client(self, client: Process, variables: Mapping[str, str]) -> None:
        """Start the worker or the scheduler."""
        if client is self.scheduler:
            # It publishes with the user's own AWS settings, so it reads the farm's from the folder.
            client.start(
                [*_python("clfarm_workers"), "local-scheduler"], _child_environment(os.environ)
            )
        else:
            environment = _child_environment({**self.servers.address.environment(), **variables})
            client.start([*_python("clfarm_workers"), "worker"], environment)

    def state(self, mode: Mode) -> State:
        processes = [one for one in self._all if mode.worker or one is not self.worker]
        return State(self.servers.address, mode, {one.name: one.identity for one in processes})

    def record(self, state: State) -> None:
        if state != self._before:
            self.folder.write(state)

    def stop(self) -> None:
        """All but the watchdog. The worker goes before Redis, to hand back its jobs."""
        self.folder.clear()
        self.scheduler.stop()
        self.worker.stop()
        self.servers.stop()


def watchdog_process(folder: FarmFolder) -> Process:
    # The watchdog acts only under the control, so whoever holds that can kill it at once.
    # Its files, and `clfarm up --json`, call it the keeper.
    return Process(folder.path, "keeper", grace=0)


def _python(module: str) -> list[str]:
    return [sys.executable, "-P", "-m", module]


def _child_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """With absolute paths, and without the signing key."""
    result = {**environment, "CLFARM_HOME": f"{settings.home()}"}
    result["CLFARM_TOOLS"] = f"{settings.tools()}"
    result.pop(settings.SIGNING_KEY, None)
    for name in result.keys() & _PATH_VARIABLES:
        paths = result[name].split(os.pathsep)
        result[name] = os.pathsep.join(
            os.path.abspath(path) if _is_relative(path) else path for path in paths
        )
    return result


def _is_relative(path: str) -> bool:
    # OCL_ICD_VENDORS may also hold a bare library name.
    return not os.path.isabs(path) and os.path.exists(path)
