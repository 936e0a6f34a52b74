"""What any OpenCL driver does, and the points where a driver module can do better."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypedDict

if TYPE_CHECKING:
    import pyopencl as cl

    from clfarm.programs.sizes import LocalSize
    from clfarm_farm.builds.device import Limits
    from clfarm_farm.builds.kernel import Kernel, Parameter


class Binary(NamedTuple):
    code: bytes
    """What `clCreateProgramWithBinary` takes."""
    extras: bytes = b""
    """What the driver's module must put in place before a launch."""
    unfinished: str | None = None
    """Why a first launch will still compile, and what to do about it."""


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


class Compiled(Protocol):
    """A program just built from source, in a child whose driver caches were empty."""

    device: cl.Device
    context: cl.Context
    caches: Path
    kernels: Mapping[str, cl.Kernel]
    sizes: Mapping[str, Sequence[LocalSize]]
    """The local sizes that each kernel will be launched with."""
    offset: Sequence[str]
    """The kernels that are also launched with a global offset."""
    unused: Sequence[str]
    """The kernels that are known never to be launched."""
    trials: Mapping[str, Sequence[Callable[[], object]]]
    """Per kernel, calls that run its declared trials."""

    def binary(self) -> bytes: ...


class Driver:
    name = "plain"
    platforms: tuple[str, ...] = ("",)
    """How the platform's name begins."""

    code_variables: tuple[str, ...] = ("OCLGRIND_BUILD_OPTIONS",)
    """Variables that change the generated code; a final `*` stands for any ending."""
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

    extra_options: tuple[str, ...] = ()
    """Passed by a worker. They must not change the code, as they are no part of the id."""
    local_bytes_bind = True
    """Whether the local memory that the device reports is all that a kernel can have."""
    slow_contexts = False
    """Whether making a context costs so much that builds should share the child that checks."""
    keeps_cache = False
    """Whether the driver itself saves an application its second compile."""
    finishes_by_launch = False
    """Whether a binary is finished only for the trials that it was made with."""
    specialises = False
    """Whether a binary is finished only for the local sizes that it was made with."""
    searches_working_folder = False
    """Whether every include is known to be looked for there, before the `-I` folders."""

    def heeds(self, variable: str) -> bool:
        return any(
            variable.startswith(name[:-1]) if name.endswith("*") else variable == name
            for name in self.code_variables
        )

    def device_name(self, reported: str) -> str:
        """The device's name without whatever differs between like machines."""
        return reported

    def model(self, device: str) -> str:
        """The part of a device's name that an upgrade of the driver leaves alone."""
        return device

    def finish(self, compiled: Compiled) -> Binary:
        return Binary(compiled.binary())

    def prepare(self, extras: bytes, environ: Mapping[str, str]) -> None:
        """Put a binary's extras where a process with this environment will find them."""

    def launched_sizes(self, environ: Mapping[str, str], since: float) -> dict[str, set[LocalSize]]:
        """By kernel, the local sizes that the driver has code for in programs used since then.

        It is how a recording learns the sizes that an application left to the driver.
        """
        return {}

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
    """Arguments that compile `program.cl` to `program.bin`.

    `{target}` is filled in, `{options}` becomes the options as one item, and `{arguments}` as many.
    """
    readable: tuple[str, ...] = ()
