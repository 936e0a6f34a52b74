"""One of this machine's devices, and all that a child needs to use it."""

import glob
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from clfarm_farm.builds.device import Device
from clfarm_workers import drivers
from clfarm_workers.drivers.family_toolchain import Route
from clfarm_workers.drivers.plain import OfflineCompiler
from clfarm_workers.sandbox.messages import CACHES, Assemble, Compile, Load, Order, Task
from clfarm_workers.sandbox.native import system


class Setup(msgspec.Struct, frozen=True):
    """How a child reaches one driver and, on Linux, no other."""

    library: str | None
    environment: dict[str, str]
    readable: tuple[str, ...] | None = None
    device_files: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    sockets: bool = False

    def order(
        self,
        task: Task,
        scratch: Path,
        *,
        timeout: float,
        memory: int,
        inputs: Sequence[Path] = (),
        device_lock: Path | None = None,
    ) -> Order:
        """An order with a new folder under `scratch`, where every cache is empty."""
        folder = Path(tempfile.mkdtemp(prefix="child-", dir=scratch))
        if isinstance(task, Assemble):
            return self._without_driver(task, folder, timeout, memory, inputs)
        caches = [name for driver in drivers.ALL for name in driver.cache_variables]
        places = {name: folder / CACHES / name for name in (*caches, *system.HOME_VARIABLES)}
        places |= dict.fromkeys(system.TEMPORARY_VARIABLES, folder / "tmp")
        places |= {"PWD": folder / "cwd", "OCL_ICD_VENDORS": folder / "icd"}
        for place in set(places.values()):
            place.mkdir(parents=True)
        if self.library:
            (folder / "icd" / "driver.icd").write_text(f"{self.library}\n")
        trials = task.trials if isinstance(task, Compile | Load) else ()
        return Order(
            task,
            str(folder),
            self.environment | {name: str(place) for name, place in places.items()},
            None if self.readable is None else (*self.readable, *map(str, inputs)),
            tuple(path for pattern in self.device_files for path in glob.glob(pattern)),
            self.sockets,
            (*self.imports, "numpy.random") if trials else self.imports,
            str(device_lock) if device_lock and trials else None,
            timeout,
            # Each launch has a limit of its own; this one is for a child that escapes it.
            sum(3 * trial.timeout + 60 for trial in trials),
            memory,
        )

    def _without_driver(
        self, task: Task, folder: Path, timeout: float, memory: int, inputs: Sequence[Path]
    ) -> Order:
        return Order(
            task,
            str(folder),
            environment=dict.fromkeys(("PWD", *system.TEMPORARY_VARIABLES), str(folder)),
            readable=(*(self.readable or ()), *map(str, inputs)),
            device_files=(),
            sockets=False,
            imports=(),
            device_lock=None,
            timeout=timeout,
            trial_timeout=0,
            memory=memory,
        )


class LocalDevice(msgspec.Struct, frozen=True):
    device: Device
    setup: Setup
    files: tuple[str, ...]
    """The driver's own files, whose change means that the fingerprint may have changed."""
    compiler: OfflineCompiler | None = None
    routes: dict[str, Route] = msgspec.field(default_factory=dict)
    """To each of the device's `families`."""

    @property
    def driver(self) -> drivers.Toolchain:
        return drivers.of(self.device.fingerprint)
