"""The process that watches the local farm: it restarts what dies, and stops an idle farm."""

import logging
import os
import signal
import time

from clfarm.errors import ClfarmError
from clfarm.text import without_secrets
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.schedules import Schedules
from clfarm_workers.local.downloaded_driver import downloaded_variables
from clfarm_workers.local.farm_processes import WORKER_GRACE, FarmProcesses, watchdog_process
from clfarm_workers.local.state import FarmFolder, State, idle_seconds

log = logging.getLogger(__name__)
_LONGEST_PAUSE = 60


class Backoff:
    """Doubles the pause between the starts of something that keeps dying."""

    def __init__(self) -> None:
        self._started = -float("inf")
        self._pause = 1.0

    def allows(self, now: float) -> bool:
        waited = now - self._started
        if waited < self._pause:
            return False
        lasted = waited > 2 * _LONGEST_PAUSE
        self._pause = 1 if lasted else min(2 * self._pause, _LONGEST_PAUSE)
        self._started = now
        return True


class Watchdog:
    def __init__(self) -> None:
        self._folder = FarmFolder()
        self._idle_seconds = idle_seconds()
        self._state: State | None = None
        self._farm: Farm | None = None
        self._backoffs = {name: Backoff() for name in ("servers", "worker", "scheduler")}
        self._has_schedules = False
        self._last_use: int | None = None
        self._active_at = time.monotonic()
        self._told_to_stop = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, self._on_signal)
        while self._step():
            time.sleep(min(1.0, self._idle_seconds / 4))
            self._look_for_work()
        # Once the folder has been deleted, only this process knows what to end.
        for identity in self._state.processes.values() if self._state else ():
            if identity.pid != os.getpid():
                identity.end(WORKER_GRACE)

    def _on_signal(self, *_: object) -> None:
        self._told_to_stop = True

    def _step(self) -> bool:
        """False once the farm has stopped, or another watchdog has taken over."""
        try:
            with self._folder.control():
                if watchdog_process(self._folder).pid == os.getpid():
                    return self._supervise()
        except FileNotFoundError:
            pass
        except (ClfarmError, OSError) as error:
            log.error("%s", without_secrets(str(error)))
            return True
        return False

    def _supervise(self) -> bool:
        state = self._folder.read()
        processes = FarmProcesses(self._folder, state)
        if state is None or self._told_to_stop or self._is_idle(state):
            log.info("stopping the farm")
            processes.stop()
            return False
        try:
            self._restart_missing(processes, state)
        finally:
            # Remembered first, as the write fails if the folder is being deleted.
            self._state = processes.state(state.mode)
            processes.record(self._state)
        if self._farm is None or self._farm.address != self._state.address:
            self._farm = Farm(self._state.address)
        return True

    def _is_idle(self, state: State) -> bool:
        use = self._folder.last_use()
        if state.mode.stays or use is None or use != self._last_use:
            self._active_at = time.monotonic()
        self._last_use = use
        return time.monotonic() - self._active_at > self._idle_seconds

    def _look_for_work(self) -> None:
        """Outside the control, so that a Redis that hangs holds up no command."""
        if self._farm is None:
            return
        try:
            self._has_schedules = bool(Schedules(self._farm).names())
            if self._has_schedules or self._farm.jobs.pending():
                self._active_at = time.monotonic()
        except ClfarmError as error:
            log.warning("%s", without_secrets(str(error)))

    def _restart_missing(self, processes: FarmProcesses, state: State) -> None:
        if not (processes.servers.redis.pid and processes.servers.garage.pid):
            if not self._may_start("servers"):
                return
            processes.start_servers()
        if not self._has_schedules:
            processes.scheduler.stop()
        wanted = (processes.worker, state.mode.worker), (processes.scheduler, self._has_schedules)
        for client, is_wanted in wanted:
            if is_wanted and not client.pid and self._may_start(client.name):
                processes.start_client(client, downloaded_variables(self._folder))

    def _may_start(self, name: str) -> bool:
        if allowed := self._backoffs[name].allows(time.monotonic()):
            log.info("starting the %s", name)
        return allowed


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    Watchdog().run()
