"""Starting and stopping the local farm, in the command that asks for it.

The command does the work itself, so that it can show downloads and say what went wrong.
"""

import os
import shutil
import sys
import time

from clfarm.devices.icd import icd_files
from clfarm.errors import FarmError
from clfarm_farm.backend.connection import Farm
from clfarm_workers.builder.probe import find_devices
from clfarm_workers.local.downloaded_driver import remember_driver
from clfarm_workers.local.farm_processes import FarmProcesses
from clfarm_workers.local.state import FarmFolder, Mode, State, idle_seconds
from clfarm_workers.local.tools import pocl_environment

_WORKER_START_SECONDS = 300
_NEARLY_FULL_BYTES = 4 * 2**20


def start(folder: FarmFolder, before: State | None, mode: Mode | None) -> State:
    """Start whatever the farm lacks. The caller holds the folder's control."""
    idle_seconds()  # A bad value is refused here, where the user sees it.
    mode = mode or (before.mode if before else Mode())
    processes = FarmProcesses(folder, before)
    if before is None:
        processes.watchdog.stop()
        processes.stop()
    needs_worker = mode.worker and not processes.worker.pid
    try:
        # The watchdog goes first, to clear up if this command is killed. It must have the
        # environment of the worker, which it may restart.
        if needs_worker or not processes.watchdog.pid:
            processes.start_watchdog()
        processes.start_servers()
        if not mode.worker:
            processes.worker.stop()
        elif not processes.worker.pid:
            _start_worker(processes)
    except BaseException as error:
        # Garage dies without a word on a full disk.
        full = shutil.disk_usage(folder.path).free < _NEARLY_FULL_BYTES
        if before is None:
            processes.watchdog.stop()
            processes.stop()
        if full and isinstance(error, FarmError):
            cause = f"the local farm cannot start in {folder.path}: No space left on device"
            raise FarmError(cause, "free some space there, or set CLFARM_HOME") from error
        raise
    processes.record(state := processes.state(mode))
    return state


def stop(folder: FarmFolder) -> bool:
    """Whether anything was running."""
    if not folder.path.is_dir():
        return False
    with folder.control():
        state = folder.read()
        processes = FarmProcesses(folder, state)
        running = bool(state or processes.servers.redis.pid or processes.servers.garage.pid)
        processes.watchdog.stop()
        processes.stop()
    return running


def _start_worker(processes: FarmProcesses) -> None:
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
    deadline = time.monotonic() + _WORKER_START_SECONDS
    while processes.worker.exit_status is None:
        if any(worker.pid == pid for worker in fleet.workers()):
            return True
        if time.monotonic() > deadline:
            processes.worker.stop()
            raise FarmError(
                f"the local farm's worker offered no device in {_WORKER_START_SECONDS} s",
                f"see {processes.worker.log}",
            )
        time.sleep(0.05)
    return False
