"""Starting and stopping the local farm, in the command that asks for it.

The command does the work itself, so that it can show downloads and say what went wrong.
"""

import os
import sys
import time

from clfarm.errors import FarmError
from clfarm.farm.connection import Farm
from clfarm_workers.local.driver import remember_driver
from clfarm_workers.local.idle import idle_seconds
from clfarm_workers.local.parts import Parts
from clfarm_workers.local.state import FarmFolder, State, Wish
from clfarm_workers.local.tools import pocl_environment
from clfarm_workers.probe import find_devices, icd_files

_WORKER_START_SECONDS = 300
_NO_DEVICE = 3


def start(folder: FarmFolder, before: State | None, wish: Wish | None) -> State:
    """Start whatever the farm lacks. The caller holds the folder's control."""
    idle_seconds()  # A bad value is refused here, where the user sees it.
    wish = wish or (before.wish if before else Wish())
    parts = Parts(folder)
    if before is None:
        parts.keeper.stop()
        parts.stop()
    needs_worker = wish.worker and not parts.worker.pid
    try:
        # The keeper goes first, to clear up if this command is killed. It must have the
        # environment of the worker, which it may restart.
        if needs_worker or not parts.keeper.pid:
            parts.start_keeper()
        parts.start_servers(before)
        if not wish.worker:
            parts.worker.stop()
        elif not parts.worker.pid:
            _start_worker(parts)
    except BaseException:
        if before is None:
            parts.keeper.stop()
            parts.stop()
        raise
    return parts.record(wish, before)


def stop(folder: FarmFolder) -> bool:
    """Whether anything was running."""
    if not folder.path.is_dir():
        return False
    with folder.control():
        parts = Parts(folder)
        running = bool(folder.read() or parts.servers.redis.pid or parts.servers.garage.pid)
        parts.keeper.stop()
        parts.stop()
    return running


def _start_worker(parts: Parts) -> None:
    variables = {} if icd_files(os.environ) else pocl_environment()
    ready = _try_worker(parts, variables)
    # The worker also exits so when it cannot reach the farm, which no driver would mend.
    no_device = not ready and not variables and parts.worker.exit_status == _NO_DEVICE
    if no_device and not find_devices(os.environ).devices:
        print("No OpenCL device works here (see `clfarm doctor`); using PoCL.", file=sys.stderr)
        variables = pocl_environment()
        ready = _try_worker(parts, variables)
    if not ready:
        why = parts.worker.last_words().removeprefix("clfarm: ")
        raise FarmError(f"the local farm's worker did not start: {why}", f"see {parts.worker.log}")
    remember_driver(parts.folder, {**os.environ, **variables})


def _try_worker(parts: Parts, variables: dict[str, str]) -> bool:
    """True once it has registered its devices; False if it exits first."""
    parts.start_client(parts.worker, variables)
    fleet, pid = Farm(parts.servers.address).fleet, parts.worker.identity.pid
    deadline = time.monotonic() + _WORKER_START_SECONDS
    while parts.worker.exit_status is None:
        if any(worker.pid == pid for worker in fleet.workers()):
            return True
        if time.monotonic() > deadline:
            parts.worker.stop()
            raise FarmError(
                f"the local farm's worker offered no device in {_WORKER_START_SECONDS} s",
                f"see {parts.worker.log}",
            )
        time.sleep(0.05)
    return False
