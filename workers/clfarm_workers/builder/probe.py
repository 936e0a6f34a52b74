"""Finding this machine's devices without loading a driver here.

On Linux each driver is asked in a child of its own, so one that crashes costs only its own
devices.
"""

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

from clfarm.devices.fingerprint import Fingerprint
from clfarm.devices.icd import icd_files, library_of
from clfarm.errors import InputError
from clfarm.programs.portable_layout import Input
from clfarm_farm.builds.device import Device
from clfarm_workers import drivers
from clfarm_workers.builder.local_device import LocalDevice, Setup
from clfarm_workers.sandbox import messages
from clfarm_workers.sandbox.allowed_paths import AllowedPaths
from clfarm_workers.sandbox.exit_reason import explain
from clfarm_workers.sandbox.interface import Outcome, Sandbox
from clfarm_workers.sandbox.native import system

_TIMEOUT = 120.0
_MEMORY = 8 * 2**30
_LINKERS = ("ld", "ld.*", "*-ld", "*-ld.*", "llvm-spirv*")
# Under WSL2, every GPU is reached through the drivers of Windows.
_WSL = AllowedPaths(("/usr/lib/wsl",), ("/dev/dxg",))
_OFFLINE_TEST = Input(b"kernel void clfarm_test(global int *o) { o[0] = 1; }\n")


class Survey(NamedTuple):
    local_devices: list[LocalDevice]
    problems: list[str]

    @property
    def devices(self) -> list[Device]:
        """The real ones."""
        return [local.device for local in self.local_devices if not local.compiler]


def parse_driver_env(assignments: Sequence[str]) -> dict[str, str]:
    """From the values of `--driver-env`."""
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not drivers.code_variables({name: value}):
            raise InputError(
                f"{name} does not change any driver's code, so --driver-env does not take it",
                "docs/drivers.md lists the variables; give build options to clfarm submit",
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
    allowed: AllowedPaths | None = None,
) -> Survey:
    """The distinct devices, each proved with a test kernel under the confinement of a build.

    Of the code-changing variables, only those in `driver_env` reach a driver. Without
    `allowed`, the environment names the added paths.
    """
    with (
        contextlib.closing(system.new_sandbox(environ)) as sandbox,
        tempfile.TemporaryDirectory(prefix="clfarm-probe-", ignore_cleanup_errors=True) as scratch,
        ThreadPoolExecutor(8) as pool,
    ):
        sandbox.start()
        allowed = allowed or AllowedPaths.named_in(environ)
        probe = _Probe(sandbox, Path(scratch), environ, driver_env or {}, allowed)
        icds = icd_files(environ) if system.ONE_DRIVER_PER_CHILD else [None]
        lists = [pool.submit(probe.list_driver, icd) for icd in icds]
        lists += [pool.submit(probe.list_compiler, driver) for driver in drivers.ALL if offline]
        distinct: dict[str, LocalDevice] = {}
        for local in (local for listed in lists for local in listed.result()):
            fingerprint = local.device.fingerprint
            if not wanted or local.compiler or any(map(fingerprint.matches, wanted)):
                distinct.setdefault(fingerprint.id, local)
        local_devices = list(distinct.values())
        works = list(pool.map(probe.works, local_devices)) if prove else [True] * len(local_devices)
    return Survey([s for s, good in zip(local_devices, works, strict=True) if good], probe.problems)


def find_as_application(environ: Mapping[str, str], *, prove: bool = False) -> Survey:
    """The devices as an application with this environment would see them."""
    return find_devices(environ, drivers.code_variables(environ), prove=prove)


class _Probe:
    def __init__(
        self,
        sandbox: Sandbox,
        scratch: Path,
        environ: Mapping[str, str],
        driver_env: Mapping[str, str],
        allowed: AllowedPaths,
    ) -> None:
        self.problems: list[str] = []
        self._allowed = allowed
        self._sandbox, self._scratch, self._environ = sandbox, scratch, environ
        kept = [*system.INHERITED, *(n for driver in drivers.ALL for n in driver.setup_variables)]
        self._environment = {name: environ[name] for name in kept if name in environ}
        self._environment |= driver_env
        for driver in drivers.ALL:
            self._environment |= driver.child_variables

    def list_driver(self, icd: str | None) -> list[LocalDevice]:
        """None stands for all of the drivers."""
        try:
            setup = Setup(icd and library_of(icd), self._environment)
        except OSError as error:
            self.problems.append(f"cannot read {icd}: {error.strerror}")
            return []
        outcome = self._run(setup, messages.ListDevices())
        if not outcome.report.done:
            whose = f"the driver named in {icd}" if icd else "a driver"
            self.problems.append(f"{whose} cannot list its devices: {explain(outcome)}")
            return []
        libraries = outcome.report.libraries
        local_devices = []
        for device in outcome.report.devices:
            driver = drivers.of(device.fingerprint)
            on_card = not driver.runs_on_host(device.fingerprint)
            wsl = _WSL if on_card else AllowedPaths()
            added = map(glob.escape, (*wsl.device_files, *self._allowed.device_files))
            own = replace(
                setup,
                readable=self._readable(libraries, (*driver.readable, *wsl.readable)),
                device_files=(*driver.device_files, *added),
                imports=driver.imports,
                sockets=on_card,
            )
            local_devices.append(LocalDevice(device, own, tuple(filter(None, (icd, *libraries)))))
        return local_devices

    def list_compiler(self, driver: drivers.Toolchain) -> list[LocalDevice]:
        try:
            compiler = driver.offline_compiler(self._environ)
        except (OSError, subprocess.SubprocessError) as error:
            self.problems.append(f"the offline compiler for {driver.name} does not run: {error}")
            return []
        if compiler is None or not compiler.targets:
            return []
        fields = {"module": driver.name, "platform": f"{driver.name} offline", "device": ""}
        fields |= {"vendor": driver.name, "driver": compiler.version, "type": "offline"}
        libc = self._run(Setup(None, self._environment), messages.ListDevices()).report.libraries
        readable = [*self._readable(libc, ()), compiler.executable, *compiler.readable]
        if (prefix := Path(compiler.executable).parent.parent) not in (Path("/"), Path("/usr")):
            readable.append(str(prefix / "lib"))
        environment = {n: v for n, v in self._environment.items() if n in system.INHERITED}
        device = Device(Fingerprint(fields), targets=compiler.targets, finishing=driver.finishing)
        setup = Setup(None, environment, tuple(readable), imports=driver.imports)
        return [LocalDevice(device, setup, (compiler.executable,), compiler)]

    def works(self, local: LocalDevice) -> bool:
        reasons = []
        for task in _tests(local):
            outcome = self._run(local.setup, task)
            if outcome.report.done and not outcome.report.rejected:
                return True
            reasons.append(explain(outcome))
        remedy = "; if its driver needs more files, name them with clfarm worker --allow-path"
        problem = f"{local.device.title} fails the test kernel: {reasons[0]}"
        self.problems.append(problem + remedy * system.confines_files())
        return False

    def _run(self, setup: Setup, task: messages.Task) -> Outcome:
        made = setup.order(task, self._scratch, timeout=_TIMEOUT, memory=_MEMORY)
        return self._sandbox.run(made, threading.Event())

    def _readable(self, libraries: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
        """The libraries' folders, the patterns, the linkers on PATH and the added paths."""
        folders = {os.path.dirname(library) for library in libraries}
        prefixes = {os.path.dirname(folder) for folder in folders}
        programs = [*self._environment.get("PATH", os.defpath).split(os.pathsep)]
        programs += [f"{prefix}/bin" for prefix in prefixes]
        found = [*folders, *_matches(prefixes, patterns), *_matches(programs, _LINKERS)]
        return tuple(sorted({*map(os.path.realpath, found), *self._allowed.readable}))


def _tests(local: LocalDevice) -> list[messages.Task]:
    """A device must pass one of these. A compiler may list a target that it cannot build for."""
    fingerprint, compiler = local.device.fingerprint, local.compiler
    if compiler is None:
        return [messages.Prove(fingerprint.id)]
    driver, listed = fingerprint.driver, compiler.targets
    return [
        messages.CompileOffline(driver.name, compiler, target, _OFFLINE_TEST, warm_up=False)
        for target in dict.fromkeys([driver.offline_example, listed[0], listed[-1]])
        if target in listed
    ]


def _matches(folders: Sequence[str] | set[str], patterns: Sequence[str]) -> Iterator[str]:
    for folder in filter(os.path.isabs, folders):
        for pattern in patterns:
            yield from glob.glob(os.path.join(glob.escape(folder), pattern))
