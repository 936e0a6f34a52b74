"""`clfarm worker`: one Celery worker for each of this machine's stations, kept running."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import logging
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from clfarm import settings
from clfarm.errors import FarmError, InputError
from clfarm.farm.connection import Farm
from clfarm.farm.fleet import Worker
from clfarm.farm.jobs import LEASE_SECONDS
from clfarm_workers import machine, probe
from clfarm_workers.child import landlock
from clfarm_workers.post import DRIVER_CHANGED, Post
from clfarm_workers.station import Station

_log = logging.getLogger("clfarm")

_TICK_SECONDS = 2.0
_STOP_SECONDS = 10.0
_STEADY_SECONDS = 7.0


@dataclass(frozen=True)
class Choices:
    jobs: int = field(default_factory=machine.default_jobs)
    memory: int = field(default_factory=machine.default_memory_limit)
    devices: Sequence[str] = ()
    driver_env: dict[str, str] = field(default_factory=dict)
    offline: bool = True


def supervise(farm: Farm, choices: Choices) -> None:
    """Serve until SIGTERM or SIGINT, and start afresh whenever a driver changes."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    farm.redis.ping()
    served: list[Station] = []
    with _working_folder() as folder:
        while not stop.is_set():
            stations = _survey(choices)
            if not stations and not served:
                raise FarmError(
                    "this machine has no usable OpenCL device",
                    "install a driver, or run clfarm doctor to see why none works",
                )
            if not stations:
                # In the middle of an upgrade there may be no driver for a while.
                stop.wait(5 * _TICK_SECONDS)
                continue
            served = stations
            with contextlib.closing(_Shift(farm, choices, stations, folder)) as shift:
                while not shift.driver_changed() and not stop.is_set():
                    shift.tick()
                    stop.wait(_TICK_SECONDS)
            if not stop.is_set():
                _log.info("a driver has changed; looking at the devices again")


def _survey(choices: Choices) -> list[Station]:
    survey = probe.find_devices(
        os.environ, choices.driver_env, wanted=choices.devices, offline=choices.offline
    )
    for problem in survey.problems:
        _log.warning("%s", problem)
    # A machine with only offline compilers is a worker if it was started to be one.
    return survey.stations if survey.devices or choices.devices else []


class _Shift:
    """The processes that serve one survey's stations."""

    def __init__(self, farm: Farm, choices: Choices, stations: list[Station], folder: Path) -> None:
        self._farm, self._stations = farm, stations
        host, pid, confined = socket.gethostname(), os.getpid(), landlock.version() > 0
        self._workers = [
            Worker(host, pid, s.device.queue, choices.jobs, confined) for s in stations
        ]
        self._posts = [
            Post(station, w.name, pid, str(folder), choices.jobs, choices.memory, _lease_seconds())
            for station, w in zip(stations, self._workers, strict=True)
        ]
        self._processes = [self._start(post) for post in self._posts]
        self._last_death = [-math.inf] * len(stations)
        self._files = self._file_states()
        self._announced = self._failing = False
        for station in stations:
            _log.info("serving %s (%s)", station.device.title, station.device.queue[:8])
        if not confined:
            _log.warning("this system has no Landlock, so a program can read the worker's files")

    def driver_changed(self) -> bool:
        asked = any(process.poll() == DRIVER_CHANGED for process in self._processes)
        return asked or self._file_states() != self._files

    def tick(self) -> None:
        for number, process in enumerate(self._processes):
            if process.poll() not in (None, DRIVER_CHANGED):
                title = self._stations[number].device.title
                _log.warning("the process for %s ended (%s); restarting it", title, process.poll())
                self._processes[number] = self._start(self._posts[number])
                self._last_death[number] = time.monotonic()
        devices = [station.device for station in self._stations]
        # A process that keeps dying must show as away, or submissions would wait for it for ever.
        steady = [time.monotonic() - died > _STEADY_SECONDS for died in self._last_death]
        served = list(itertools.compress(zip(devices, self._workers, strict=True), steady))
        try:
            if not self._announced:
                self._farm.fleet.retire_replaced(self._workers[0].host, devices)
            self._farm.fleet.announce(served)
            self._announced, self._failing = True, False
        except FarmError as error:
            if not self._failing:
                _log.warning("%s", error)
            self._failing = True

    def close(self) -> None:
        for process in self._processes:
            process.terminate()
        with contextlib.suppress(FarmError):
            self._farm.fleet.leave(self._workers)
        deadline = time.monotonic() + _STOP_SECONDS
        for process in self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            process.kill()
            process.wait()

    def _start(self, post: Post) -> subprocess.Popen[bytes]:
        path = Path(post.folder, f"{post.station.device.queue}.json")
        path.write_bytes(msgspec.json.encode(post))
        environment = self._farm.address.environment()
        # A worker has no use for the key, and what it does not hold cannot be taken from it.
        environment.pop("CLFARM_SIGNING_KEY", None)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "clfarm_workers", "serve", path],
            env=environment,
            stdin=subprocess.DEVNULL,
        )

    def _file_states(self) -> dict[str, tuple[int, int, int]]:
        states = {}
        own = (path for station in self._stations for path in station.files)
        for path in {*probe.icd_files(os.environ), *own}:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                states[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
        return states


def _lease_seconds() -> float:
    text = settings.value("lease_seconds") or str(LEASE_SECONDS)
    if not text.replace(".", "", 1).isdecimal() or float(text) < 1:
        raise InputError(f"CLFARM_LEASE_SECONDS is {text!r}", "give a number of seconds, from 1 up")
    return float(text)


@contextlib.contextmanager
def _working_folder() -> Iterator[Path]:
    """A private folder, locked while we live, so that the next worker can clear a killed one's."""
    for mark in Path(tempfile.gettempdir()).glob("clfarm-worker-*/alive"):
        with contextlib.suppress(OSError), open(mark, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(mark.parent)
    with (
        tempfile.TemporaryDirectory(prefix="clfarm-worker-", ignore_cleanup_errors=True) as name,
        open(Path(name, "starting"), "wb") as alive,
    ):
        fcntl.flock(alive, fcntl.LOCK_EX)
        os.rename(alive.name, Path(name, "alive"))
        yield Path(name)
