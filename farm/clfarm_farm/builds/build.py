"""A build: one program on one fingerprint, and what came of it."""

import zlib
from typing import Literal

import msgspec
from msgspec.structs import force_setattr

from clfarm.binaries.binary import still_unfinished
from clfarm.binaries.kernel_interface import KernelInfo
from clfarm.programs.sizes import Sizes
from clfarm.records import Blob, FingerprintId, Id, Record, Sha256
from clfarm_farm.builds.kernel import Kernel
from clfarm_farm.builds.trial import TrialResult

BuildStatus = Literal[
    "queued", "running", "ok", "failed", "timeout", "out-of-memory", "crashed", "cancelled", "lost"
]
PHASES = ("startup", "compile", "finish", "load", "trial")
MOST_APPLICATION_LOG_BYTES = 64 * 2**10


class Timing(msgspec.Struct, frozen=True):
    wall: float
    cpu: float
    peak_bytes: int
    """The most memory that any process of the child had held by the end of the phase."""


class Diagnostic(msgspec.Struct, frozen=True):
    severity: Literal["error", "warning", "note"]
    file: int | None
    """The file's number in the program; None for a message about none of them."""
    line: int | None
    column: int | None
    message: str
    text: str | None = None
    """The line of source."""


class Build(Record, frozen=True):
    id: Id
    program_id: Sha256
    fingerprint: FingerprintId
    status: BuildStatus
    name: str = ""
    paths: tuple[str, ...] = ()
    """The program and its files, as whoever first asked for this build called them."""
    ended: float = 0.0
    """When, by the clock of the farm's Redis."""
    attempt: int = 0
    worker: str = ""
    phase: str | None = None
    """Where a build that did not succeed was."""
    message: str | None = None
    binary: Blob | None = None
    extras: Blob | None = None
    log: Blob | None = None
    unfinished: str | None = None
    sizes: Sizes | None = None
    """The sizes that the binary is finished for; None where it does not depend on them."""
    timings: dict[str, Timing] = msgspec.field(default_factory=dict)
    repeats: tuple[dict[str, float], ...] = ()
    """With `--repeat`, each cold build's seconds per phase; `timings` then holds the medians."""
    beside: int = 0
    """The most other compiles that ran on the machine at the same time."""
    kernels: tuple[Kernel, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    trials: tuple[TrialResult, ...] = ()
    reused: bool = False
    """Whether this copies a build that ended while the job was waiting."""
    finishing: int = 1
    """The version of the builder, in its driver's module."""
    fallback: Literal["refused", "interrupted"] | None = None
    """Why this is the driver's plain binary: the finished one failed its check, or a child died."""
    unlaunched: tuple[str, ...] = ()
    """The kernels that finishing could not launch, where that is all that leaves it unfinished."""
    passed_before: tuple[str, ...] = ()
    """The ids of other trials, which the builds that this one replaced had passed."""
    interface: tuple[KernelInfo, ...] = ()
    """As the source build gave it."""
    packed_log: bytes | None = None
    """The log for applications. Redis holds every indexed record, so it is compressed."""
    generic: bool | None = None
    """Beside `sizes`: whether any other launch runs generic code, with no compile.

    An earlier clfarm did not say, and left out the kernels that a recording never launched.
    """
    launch_seconds: dict[str, float] | None = None
    """By kernel, how long a first launch would have compiled, for one local size."""
    macros: dict[str, dict[str, str | None]] | None = None
    """As in its label. None for a build that serves no family."""
    intermediate: Blob | None = None
    """The front end's output, which the builds of other families are assembled from."""
    source_seconds: float | None = None
    """For such a build, how long the driver took over the source."""

    def __post_init__(self) -> None:
        force_setattr(self, "unfinished", still_unfinished(self.unfinished))
        if not self.fallback and (self.unfinished or "").startswith("finishing failed"):
            # The first release stored only the message.
            force_setattr(self, "fallback", "interrupted")

    @property
    def pending(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def conclusive(self) -> bool:
        """Whether the compiler has said yes or no."""
        return self.status in ("ok", "failed")

    @property
    def application_log(self) -> str | None:
        """None for a build that has no binary, or that an earlier clfarm made."""
        if self.packed_log is None:
            return None
        try:
            return (
                zlib.decompressobj()
                .decompress(self.packed_log, MOST_APPLICATION_LOG_BYTES)
                .decode()
            )
        except (zlib.error, UnicodeError):
            return None

    @property
    def blobs(self) -> list[Blob]:
        outputs = (out.blob for result in self.trials for out in result.outputs if out.stored)
        own = (self.binary, self.extras, self.log, self.intermediate)
        return [blob for blob in (*own, *outputs) if blob]

    @property
    def seconds_to_build(self) -> float:
        """What the farm spent on the binary."""
        return sum(self.seconds(phase) or 0.0 for phase in ("compile", "finish"))

    def seconds_saved(self, sizes: Sizes) -> float:
        """How long a first run from source, with these launches, would have compiled."""
        if self.source_seconds is not None:
            return self.source_seconds
        if self.launch_seconds is None:
            # The figure that its installed labels have, by which they are known as this build's.
            return self.seconds_to_build
        total = self.seconds("compile") or 0.0
        for kernel in (one for one in self.kernels if sizes.launches(one.name)):
            versions = 1 if self.sizes is None else len(sizes.of(kernel.name, kernel.required_size))
            total += self.launch_seconds.get(kernel.name, 0.0) * max(versions, 1)
        return round(total, 6)

    def seconds(self, phase: str) -> float | None:
        return self.timings[phase].wall if phase in self.timings else None


def pack_log(log: str) -> bytes:
    return zlib.compress(log.encode())
