"""How a worker builds with any OpenCL driver, and the points where a module can do better."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from clfarm.devices.drivers import Driver
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.call import Kind
from clfarm.programs.sizes import LocalSize
from clfarm_farm.builds.device import Limits
from clfarm_farm.builds.kernel import Kernel, Parameter

if TYPE_CHECKING:
    import pyopencl as cl

SOURCE, ASSEMBLY = "program.cl", "program.in"
"""What an offline compiler and an assembler read."""
OUTPUT = "program.out"
"""What they write. ocloc from 23.17 on adds `.bin` to most other names."""


class Finished(NamedTuple):
    code: bytes
    extras: bytes = b""
    unfinished: str | None = None
    """Why a first launch will still compile, and what to do about it."""
    unlaunched: tuple[str, ...] = ()
    """The kernels that could not be launched, where that is all that is left undone."""
    launch_seconds: Mapping[str, float] = {}
    """By kernel, how long a first launch would have compiled, for one local size."""


class Resources(TypedDict, total=False):
    registers: int | None
    scalar_registers: int | None
    spill_bytes: int | None
    local_bytes: int | None
    private_bytes: int | None
    constant_bytes: int | None
    max_local_size: int | None
    required_size: LocalSize | None
    arguments: tuple[Parameter, ...] | None


class Compiled(NamedTuple):
    """A program just built from source, in a child whose driver caches were empty."""

    program: cl.Program
    device: cl.Device
    context: cl.Context
    options: bytes
    caches: Path
    kernels: Mapping[str, cl.Kernel]
    sizes: Mapping[str, Sequence[LocalSize]]
    """The local sizes that each kernel will be launched with."""
    offset: Sequence[str]
    """The kernels that are also launched with a global offset."""
    unused: Sequence[str]
    """The kernels that are known never to be launched."""
    patience: float
    """The most seconds that are worth spending on one of those."""
    trials: Mapping[str, Sequence[Callable[[], object]]]
    """Per kernel, calls that run its declared trials."""
    spare_cores: Callable[[int], int] | None = None
    """Asks for so many cores, and returns how many may be used now. That can fall at any time."""

    def binary(self) -> bytes:
        return bytes(self.program.binaries[0])


class Toolchain(Driver):
    finishing = 1
    """Raise this with any correction of what the module builds. Earlier builds are then redone."""

    setup_variables: tuple[str, ...] = ()
    """Variables that choose devices or find the driver's parts. A child inherits only these."""
    cache_variables: tuple[str, ...] = ()
    """Variables that name a cache folder. A child gets `caches/NAME` for each."""
    child_variables: Mapping[str, str] = {}
    readable: tuple[str, ...] = ()
    """Globs of what the driver reads beside its libraries; relative ones start at its prefix."""
    device_files: tuple[str, ...] = ("/dev/dri", "/dev/mali*")
    imports: tuple[str, ...] = ()
    """Libraries that its methods import. A confined child cannot, so it does so beforehand."""

    extra_options: Mapping[Kind, bytes] = {}
    """Put before a call's own. They must not change the code, as they are no part of the id."""
    unnamed_source = ""
    """What `__FILE__` gives in the source, where the driver's own name is a temporary file's."""
    slow_contexts = False
    """Whether making a context costs so much that builds should share children."""
    finishes_by_launch = False
    """Whether a binary is finished only for the trials that it was made with."""
    finishes_in_parallel = False
    """Whether `finish` can use `spare_cores`."""
    needs_linker = False
    """Whether it runs the system's linker."""
    diagnostic_forms: tuple[str, ...] = ()
    """Patterns for log lines that are not Clang's. `{severity}` and `{place}` are filled in."""

    def runs_on_host(self, fingerprint: Fingerprint) -> bool:
        """Whether kernels run on the CPU, inside the process that launches them."""
        return fingerprint.fields["type"] != "gpu"

    def limits(self, device: cl.Device, usual: Limits) -> Limits:
        """The device's limits, given what OpenCL's usual queries say."""
        return usual

    def prepare_to_finish(self) -> None:
        """Called in a child that may go on to `finish`, before any driver is loaded."""

    def finish(self, compiled: Compiled) -> Finished:
        return Finished(compiled.binary())

    def collects_afresh(self, fingerprint: Fingerprint) -> bool:
        """Whether `finish` must be followed by `collect`, in another child."""
        return False

    def collect(self, extras: bytes, caches: Path, load: Callable[[], None]) -> bytes:
        """The extras that finish the binary, or nothing if `load` adds none to those of `finish`.

        `load` loads it as an application would, in a child that has built nothing.
        """
        return b""

    def log_for_applications(self, log: str, options: bytes) -> str:
        """The log, less what `extra_options` and the driver's temporary files have added."""
        return log

    def resources(self, log: str, code: bytes) -> dict[str, Resources]:
        """What the log and the binary say of each kernel, over OpenCL's own answers."""
        return {}

    def corrected(self, kernel: Kernel, limits: Limits) -> Resources:
        """Replacements for answers that this driver is known to get wrong."""
        return {}

    def offline_compiler(self, environ: Mapping[str, str]) -> OfflineCompiler | None:
        """The vendor's stand-alone compiler, if this machine has it."""
        return None


class OfflineCompiler(NamedTuple):
    executable: str
    version: str
    targets: tuple[str, ...]
    command: tuple[str, ...]
    """Arguments that compile `SOURCE` to `OUTPUT`.

    `{target}` is filled in, `{options}` becomes the options as one item, and `{arguments}` as many.
    """
    readable: tuple[str, ...] = ()
