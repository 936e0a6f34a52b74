"""Starting and stopping the local farm, in the command that asks for it.

The command does the work itself, so that it can show downloads and say what went wrong.
"""

import shutil

from clfarm.errors import FarmError
from clfarm_workers.local.farm_processes import FarmProcesses
from clfarm_workers.local.state import FarmFolder, Mode, State, idle_seconds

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
            # This loads Redis's client, which `clfarm down` and `up --no-worker` can do without.
            from clfarm_workers.local.worker_start import start_worker

            start_worker(processes)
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
