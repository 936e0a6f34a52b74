"""Finding this machine's devices without loading a driver here.

Each driver is asked in a child of its own, so one that crashes costs only its own devices.
"""

from __future__ import annotations

import contextlib
import glob
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from clfarm import drivers
from clfarm.builds.device import Device
from clfarm.errors import InputError
from clfarm.fingerprint import Fingerprint
from clfarm.programs.snapshot import Input
from clfarm.vendors import icd_files as icd_files
from clfarm.vendors import library_of
from clfarm_workers.child import order
from clfarm_workers.child.nursery import INHERITED, Nursery, Outcome
from clfarm_workers.endings import explain
from clfarm_workers.station import Setup, Station

_TIMEOUT = 120.0
_MEMORY = 8 * 2**30
_LINKERS = ("ld", "ld.*", "*-ld", "*-ld.*", "llvm-spirv*")
_OFFLINE_TEST = Input("kernel void clfarm_test(global int *o) { o[0] = 1; }\n", [])


class Survey(NamedTuple):
    stations: list[Station]
    problems: list[str]

    @property
    def devices(self) -> list[Device]:
        """The real ones."""
        return [station.device for station in self.stations if not station.compiler]


def driver_variables(assignments: Sequence[str]) -> dict[str, str]:
    """From the values of `--driver-env`."""
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not any(driver.heeds(name) for driver in drivers.ALL):
            raise InputError(
                f"{name} is not a variable that changes a driver's code, so no application's"
                " fingerprint would match",
                "see docs/drivers.md for those that are; give build options to clfarm submit",
            )
        if not equals and name not in os.environ:
            raise InputError(f"{name} is not set", f"write --driver-env {name}=VALUE")
        variables[name] = value if equals else os.environ[name]
    return variables


def find_devices(
    environ: Mapping[str, str],
    driver_env: Mapping[str, str] | None = None,
    *,
    wanted: Sequence[str] = (),
    offline: bool = False,
    prove: bool = True,
) -> Survey:
    """The distinct devices, each proved with a test kernel under the confinement of a build.

    Of the code-changing variables, only those in `driver_env` reach a driver.
    """
    with (
        contextlib.closing(Nursery(environ)) as nursery,
        tempfile.TemporaryDirectory(prefix="clfarm-probe-") as scratch,
        ThreadPoolExecutor(8) as pool,
    ):
        nursery.start()
        probe = _Probe(nursery, Path(scratch), environ, driver_env or {})
        lists = [pool.submit(probe.list_driver, icd) for icd in icd_files(environ)]
        lists += [pool.submit(probe.list_compiler, driver) for driver in drivers.ALL if offline]
        distinct: dict[str, Station] = {}
        for station in (station for listed in lists for station in listed.result()):
            fingerprint = station.device.fingerprint
            if not wanted or station.compiler or any(map(fingerprint.matches, wanted)):
                distinct.setdefault(fingerprint.id, station)
        stations = list(distinct.values())
        works = list(pool.map(probe.works, stations)) if prove else [True] * len(stations)
    return Survey([s for s, good in zip(stations, works, strict=True) if good], probe.problems)


def local_stations(environ: Mapping[str, str], *, prove: bool = False) -> Survey:
    """The devices as an application with this environment would see them."""
    heeded = {n: v for n, v in environ.items() if any(d.heeds(n) for d in drivers.ALL)}
    return find_devices(environ, heeded, prove=prove)


class _Probe:
    def __init__(
        self,
        nursery: Nursery,
        scratch: Path,
        environ: Mapping[str, str],
        driver_env: Mapping[str, str],
    ) -> None:
        self.problems: list[str] = []
        self._nursery, self._scratch, self._environ = nursery, scratch, environ
        allowed = [*INHERITED, *(n for driver in drivers.ALL for n in driver.setup_variables)]
        self._environment = {name: environ[name] for name in allowed if name in environ}
        self._environment |= driver_env
        for driver in drivers.ALL:
            self._environment |= driver.child_variables

    def list_driver(self, icd: str) -> list[Station]:
        try:
            setup = Setup(library_of(icd), self._environment)
        except OSError as error:
            self.problems.append(f"cannot read {icd}: {error.strerror}")
            return []
        outcome = self._run(setup, order.Survey())
        if not outcome.report.done:
            self.problems.append(f"the driver of {icd} cannot list its devices: {explain(outcome)}")
            return []
        libraries = outcome.report.libraries
        stations = []
        for device in outcome.report.devices:
            driver = device.fingerprint.driver
            readable = self._readable(libraries, driver.readable)
            own = replace(
                setup, readable=readable, device_files=driver.device_files, imports=driver.imports
            )
            stations.append(Station(device, own, (icd, *libraries)))
        return stations

    def list_compiler(self, driver: drivers.Driver) -> list[Station]:
        try:
            compiler = driver.offline_compiler(self._environ)
        except (OSError, subprocess.SubprocessError) as error:
            self.problems.append(f"the offline compiler for {driver.name} does not run: {error}")
            return []
        if compiler is None or not compiler.targets:
            return []
        fields = {"module": driver.name, "platform": f"{driver.name} offline", "device": ""}
        fields |= {"vendor": driver.name, "driver": compiler.version, "type": "offline"}
        system = self._run(Setup(None, self._environment), order.Survey()).report.libraries
        readable = [*self._readable(system, ()), compiler.executable, *compiler.readable]
        if (prefix := Path(compiler.executable).parent.parent) not in (Path("/"), Path("/usr")):
            readable.append(str(prefix / "lib"))
        environment = {n: v for n, v in self._environment.items() if n in INHERITED}
        device = Device(Fingerprint(fields), targets=compiler.targets)
        setup = Setup(None, environment, tuple(readable), imports=driver.imports)
        return [Station(device, setup, (compiler.executable,), compiler)]

    def works(self, station: Station) -> bool:
        fingerprint = station.device.fingerprint
        task: order.Task = order.Prove(fingerprint.id)
        if compiler := station.compiler:
            module, target = fingerprint.driver.name, compiler.targets[0]
            task = order.CompileOffline(module, compiler, target, _OFFLINE_TEST, warm_up=False)
        outcome = self._run(station.setup, task)
        if outcome.report.done and not outcome.report.rejected:
            return True
        self.problems.append(f"{station.device.title} fails the test kernel: {explain(outcome)}")
        return False

    def _run(self, setup: Setup, task: order.Task) -> Outcome:
        made = setup.order(task, self._scratch, timeout=_TIMEOUT, memory=_MEMORY)
        return self._nursery.run(made, threading.Event())

    def _readable(self, libraries: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
        """The libraries' folders, what the driver's module names, and the linkers on PATH."""
        folders = {os.path.dirname(library) for library in libraries}
        prefixes = {os.path.dirname(folder) for folder in folders}
        programs = [*self._environment.get("PATH", os.defpath).split(os.pathsep)]
        programs += [f"{prefix}/bin" for prefix in prefixes]
        found = [*folders, *_matches(prefixes, patterns), *_matches(programs, _LINKERS)]
        return tuple(sorted(set(map(os.path.realpath, found))))


def _matches(folders: Sequence[str] | set[str], patterns: Sequence[str]) -> Iterator[str]:
    for folder in filter(os.path.isabs, folders):
        for pattern in patterns:
            yield from glob.glob(os.path.join(glob.escape(folder), pattern))
