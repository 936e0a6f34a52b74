"""Starting the local farm's worker, on a downloaded PoCL if this machine has no device."""

import os
import sys
import time

from clfarm.devices.icd import icd_files
from clfarm.errors import FarmError
from clfarm_farm.backend.connection import Farm
from clfarm_workers.builder.probe import find_devices
from clfarm_workers.local.downloaded_driver import remember_driver
from clfarm_workers.local.farm_processes import FarmProcesses
from clfarm_workers.local.tools import pocl_environment

_START_SECONDS = 300


def start_worker(processes: FarmProcesses) -> None:
    variables = {} if icd_files(os.environ) else pocl_environment()
    ready = _try_worker(processes, variables)
    # A worker with no device exits with this status, but so does one that cannot reach the farm.
    maybe_no_device = not ready and processes.worker.exit_status == FarmError.exit_status
    if maybe_no_device and not variables and not find_devices(os.environ).devices:
        print("No OpenCL device works here (see `clfarm doctor`); using PoCL.", file=sys.stderr)
        variables = pocl_environment()
        ready = _try_worker(processes, variables)
    if not ready:
        why = processes.worker.last_log_line().removeprefix("clfarm: ")
        raise FarmError(
            f"the local farm's worker did not start: {why}", f"see {processes.worker.log}"
        )
    remember_driver(processes.folder, {**os.environ, **variables})


def _try_worker(processes: FarmProcesses, variables: dict[str, str]) -> bool:
    """True once it has registered its devices; False if it exits first."""
    processes.start_client(processes.worker, variables)
    fleet, pid = Farm(processes.servers.address).fleet, processes.worker.identity.pid
    deadline = time.monotonic() + _START_SECONDS
    while processes.worker.exit_status is None:
        if any(worker.pid == pid for worker in fleet.workers()):
            return True
        if time.monotonic() > deadline:
            processes.worker.stop()
            raise FarmError(
                f"the local farm's worker offered no device in {_START_SECONDS} s",
                f"see {processes.worker.log}",
            )
        time.sleep(0.05)
    return False
