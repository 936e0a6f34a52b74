"""`clfarm worker`: one Celery worker for each of this machine's devices, kept running."""

import contextlib
import logging
import math
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from clfarm import settings
from clfarm.devices.icd import icd_files
from clfarm.errors import FarmError, InputError
from clfarm.files import FileLock
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.fleet import Worker
from clfarm_farm.backend.jobs import LEASE_SECONDS, Job
from clfarm_workers.builder import capacity, probe
from clfarm_workers.builder.family_builds import with_routes
from clfarm_workers.builder.local_device import LocalDevice
from clfarm_workers.sandbox.allowed_paths import AllowedPaths
from clfarm_workers.sandbox.native import system
from clfarm_workers.worker.device_workers import DeviceWorkers
from clfarm_workers.worker.worker_config import WorkerConfig, file_states

_log = logging.getLogger("clfarm")

_TICK_SECONDS = 2.0
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 10.0, 3600.0


@dataclass(frozen=True)
class WorkerOptions:
    jobs: int = field(default_factory=capacity.default_jobs)
    memory: int = field(default_factory=capacity.default_memory_limit)
    devices: Sequence[str] = ()
    driver_env: dict[str, str] = field(default_factory=dict)
    offline: bool = True
    allowed: AllowedPaths | None = None


def supervise(farm: Farm, choices: WorkerOptions) -> None:
    """Serve until SIGTERM or SIGINT, and look at the devices again whenever a driver changes."""
    stop = threading.Event()
    for number in system.STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    lease_seconds = settings.seconds("lease_seconds", LEASE_SECONDS, least=1)
    farm.now()  # A farm that cannot be reached is refused before the devices are looked for.
    watch = _DriverWatch(choices)
    if not (local_devices := watch.survey()):
        raise FarmError(
            "this machine has no usable OpenCL device",
            "install a driver, or run clfarm doctor to see why none works",
        )
    if lack := system.why_unconfined():
        _log.warning("%s, so programs are not confined", lack)
    with (
        _working_folder() as folder,
        ThreadPoolExecutor(1) as background,
        contextlib.closing(DeviceWorkers(farm)) as workers,
    ):
        workers.assign([_config(s, choices, folder, lease_seconds) for s in local_devices])
        survey = None
        while not stop.is_set():
            if survey is None and (workers.saw_change or watch.due()):
                _log.info("a driver has changed or a device is missing; listing the devices again")
                # It can take minutes, and the other devices must stay announced meanwhile.
                survey = background.submit(watch.survey)
            elif survey and survey.done():
                workers.assign(
                    [_config(s, choices, folder, lease_seconds) for s in survey.result()]
                )
                survey = None
            workers.tick()
            stop.wait(_TICK_SECONDS)


class _DriverWatch:
    """Finds the devices, and knows when they may no longer be the same."""

    def __init__(self, choices: WorkerOptions) -> None:
        self._choices = choices
        self._files: set[str] = set()
        self._states = file_states(())
        self._most = 0
        self._retry_seconds, self._retry_at = _FIRST_RETRY_SECONDS, math.inf

    def due(self) -> bool:
        return time.monotonic() > self._retry_at or file_states(self._watched()) != self._states

    def survey(self) -> list[LocalDevice]:
        choices, before = self._choices, file_states(self._watched())
        survey = probe.find_devices(
            os.environ,
            choices.driver_env,
            wanted=choices.devices,
            offline=choices.offline,
            allowed=choices.allowed,
        )
        for problem in survey.problems:
            _log.warning("%s", problem)
        # A machine with only offline compilers is a worker if it was started to be one.
        local_devices = survey.local_devices if survey.devices or choices.devices else []
        local_devices = list(map(_with_families, local_devices))
        self._files |= {path for local in local_devices for path in local.files}
        # A file that changed during the survey then calls for another.
        self._states = file_states(self._watched()) | before
        self._most = max(self._most, len(local_devices))
        if len(local_devices) < self._most:
            # In the middle of an upgrade a device may be gone for a while.
            self._retry_at = time.monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, _LAST_RETRY_SECONDS)
        else:
            self._retry_seconds, self._retry_at = _FIRST_RETRY_SECONDS, math.inf
        return local_devices

    def _watched(self) -> set[str]:
        return {*icd_files(os.environ), *self._files}


def _with_families(local: LocalDevice) -> LocalDevice:
    try:
        return with_routes(local)
    except InputError as error:
        _log.warning("%s cannot build for other families: %s", local.device.title, error)
        return local


def _config(
    local: LocalDevice, choices: WorkerOptions, folder: Path, lease_seconds: float
) -> tuple[WorkerConfig, Worker]:
    host, confined = socket.gethostname(), not system.why_unconfined()
    worker = Worker(host, os.getpid(), local.device.queue, choices.jobs, confined, Job.newest)
    config = WorkerConfig(
        local=local,
        worker=worker.name,
        supervisor=worker.pid,
        folder=str(folder),
        slots=choices.jobs,
        memory=choices.memory,
        lease_seconds=lease_seconds,
        files=file_states(local.files if local.compiler else ()),
    )
    return config, worker


@contextlib.contextmanager
def _working_folder() -> Iterator[Path]:
    """A private folder, locked while we live, so that the next worker can clear a killed one's."""
    for mark in Path(tempfile.gettempdir()).glob("clfarm-worker-*/alive"):
        with contextlib.suppress(OSError):
            FileLock(mark, wait=False, create=False).close()
            shutil.rmtree(mark.parent)
    with (
        tempfile.TemporaryDirectory(prefix="clfarm-worker-", ignore_cleanup_errors=True) as name,
        FileLock(starting := Path(name, "starting")),
    ):
        os.rename(starting, Path(name, "alive"))
        yield Path(name)
