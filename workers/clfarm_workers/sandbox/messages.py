"""What passes between a worker and a child: an order in, a report and an exit status out."""

import os
from pathlib import Path
from typing import Literal

import msgspec

from clfarm.binaries.kernel_interface import KernelInfo
from clfarm.programs.portable_layout import Input
from clfarm.programs.sizes import Sizes
from clfarm.programs.visible_macros import Visible
from clfarm_farm.builds.build import Timing
from clfarm_farm.builds.device import Device, Limits
from clfarm_farm.builds.kernel import Kernel
from clfarm_farm.builds.trial import Trial, TrialResult
from clfarm_workers.drivers.plain import OfflineCompiler

MOST_BINARY_BYTES = 512 * 2**20
MOST_LOG_BYTES = 4 * 2**20

# Files in a child's own folder.
REPORT, LOG, CODE, EXTRAS, INTERMEDIATE, PRINTED, TRIALS_BEGAN = (
    *("report.json", "log", "code", "extras", "intermediate", "printed", "trials-began"),
)
CACHES = "caches"
# A shared child makes the first after each numbered task, and then waits for the next one's file.
IDLE, TASK = "idle-{}", "task-{}.json"


class _Task(msgspec.Struct, frozen=True, tag=True):
    pass


class ListDevices(_Task, frozen=True):
    """List the devices of the one driver that the child can see."""


class Prove(_Task, frozen=True):
    """Run a test kernel."""

    fingerprint: str


class Open(_Task, frozen=True):
    """Make a context. Then do each task that the worker leaves in the folder."""

    fingerprint: str
    compiles: bool


class Compile(_Task, frozen=True):
    """Build from source, finish, then run each trial once for its outputs."""

    fingerprint: str
    input: Input
    sizes: Sizes
    trials: tuple[Trial, ...]
    finish: bool
    executable: bool
    """An object or a library has no kernels, and nothing to finish."""
    patience: float
    """The most seconds that are worth spending on a kernel which is never launched."""
    macros: Visible | None = None
    """Those to ask the driver for, if its binaries serve a family."""
    include_checks: tuple[Input, ...] = ()
    """Calls whose logs show whether the compiler stays inside the snapshot."""
    spare_cores: bool = False
    """Whether the worker answers if the child asks for more cores."""


class Loadable(msgspec.Struct, frozen=True):
    """A child's folder with a binary in it, and how that is loaded."""

    folder: str
    options: bytes
    executable: bool

    def read(self) -> tuple[bytes, bytes]:
        """The code and the extras."""
        return Path(self.folder, CODE).read_bytes(), Path(self.folder, EXTRAS).read_bytes()


class Load(_Task, frozen=True):
    """Load the binary that another child left, then time its trials."""

    fingerprint: str
    loadable: Loadable
    trials: tuple[Trial, ...] = ()


class Collect(_Task, frozen=True):
    """Load the binary that another child left, for the extras that this makes."""

    fingerprint: str
    loadable: Loadable


class CompileOffline(_Task, frozen=True):
    module: str
    compiler: OfflineCompiler
    target: str
    input: Input
    warm_up: bool = True


class Assemble(_Task, frozen=True):
    module: str
    command: tuple[str, ...]
    source: str
    kernels: tuple[Kernel, ...]
    """As the front end's device has them."""
    limits: Limits | None


Task = ListDevices | Prove | Open | Compile | Load | Collect | CompileOffline | Assemble


class Order(msgspec.Struct, frozen=True):
    task: Task
    folder: str
    """Where the child works. A confined one can write nowhere else."""
    environment: dict[str, str]
    readable: tuple[str, ...] | None
    """None leaves the child unconfined, which is only for a task that compiles nothing."""
    device_files: tuple[str, ...]
    sockets: bool
    """A GPU's driver may need them, and its kernels cannot reach them."""
    imports: tuple[str, ...]
    """Modules that only this task needs, to be imported before it is confined."""
    device_lock: str | None
    """A file to lock while a trial runs."""
    timeout: float
    trial_timeout: float
    """Added once the trials have begun."""
    memory: int

    def is_overdue(self, seconds: float) -> bool:
        """For a child that has worked for so long."""
        over = seconds - self.timeout
        return over > self.trial_timeout or (
            over > 0 and not os.path.exists(f"{self.folder}/{TRIALS_BEGAN}")
        )


class ChildReport(msgspec.Struct):
    """Saved as each phase begins, so that it also tells where a child died."""

    phase: str = "startup"
    done: bool = False
    error: str | None = None
    driver_changed: bool = False
    rejected: bool = False
    """Whether the compiler refused the program."""
    calls: int = 0
    """How many of the program's calls succeeded."""
    timings: dict[str, Timing] = msgspec.field(default_factory=dict)
    kernels: list[Kernel] = msgspec.field(default_factory=list)
    interface: tuple[KernelInfo, ...] = ()
    unfinished: str | None = None
    unlaunched: tuple[str, ...] = ()
    launch_seconds: dict[str, float] = msgspec.field(default_factory=dict)
    macros: dict[str, dict[str, str | None]] | None = None
    trials: list[TrialResult] = msgspec.field(default_factory=list)
    loaded: list[str] | None = None
    """The kernels of the binary that was loaded."""
    devices: list[Device] = msgspec.field(default_factory=list)
    libraries: list[str] = msgspec.field(default_factory=list)

    @property
    def succeeded(self) -> bool:
        return self.done and not self.rejected and not self.unfinished


class ExitStatus(msgspec.Struct, frozen=True):
    cause: Literal["exit", "timeout", "memory"]
    status: int
    """The exit status, or minus the signal."""
