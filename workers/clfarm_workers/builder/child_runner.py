"""The children of one build: running each under the job's limits, and keeping what they leave."""

import contextlib
import shutil
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from clfarm.binaries.binary import Binary
from clfarm.records import Blob
from clfarm.units import format_bytes, format_seconds
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.build import Build
from clfarm_workers.builder.child_pool import ChildPool
from clfarm_workers.builder.cores import Cores, answering
from clfarm_workers.builder.local_device import LocalDevice
from clfarm_workers.builder.shared_child import SharedChild
from clfarm_workers.sandbox import exit_reason, messages
from clfarm_workers.sandbox.interface import Outcome, Sandbox, WorkerFault

# A driver that meets a full disk may say anything, and removes its files before we look.
_NEARLY_FULL_BYTES, _FULL_IF_SAID_BYTES = 64 * 2**20, 2**30
Lent = contextlib.AbstractContextManager[SharedChild | None]


class DriverChanged(WorkerFault):
    """The device no longer has the fingerprint that the job is for."""

    def __init__(self, cause: str = "the driver has changed since the worker started") -> None:
        super().__init__(cause)


class Product(NamedTuple):
    build: Build
    blobs: dict[Blob, bytes]

    @property
    def binary(self) -> Binary:
        parts = (self.build.binary, self.build.extras)
        return Binary(*(self.blobs[part] if part else b"" for part in parts))


@dataclass(frozen=True)
class SharedChildren:
    """For a driver whose contexts are slow to make. A child that loads has never compiled."""

    compilers: ChildPool = field(default_factory=ChildPool)
    loaders: ChildPool = field(default_factory=partial(ChildPool, most=1))

    def close_idle(self) -> bool:
        """Returns whether there was any."""
        return self.compilers.close_idle() | self.loaders.close_idle()


@dataclass
class ChildRunner:
    sandbox: Sandbox
    shared: SharedChildren
    local: LocalDevice
    job: Job
    scratch: Path
    """A folder of this build's own, beside the device's lock."""
    most_memory: int
    stop: threading.Event
    cores: Cores
    blobs: dict[Blob, bytes] = field(default_factory=dict)

    def run(self, task: messages.Task, timeout: float, inputs: Sequence[Path] = ()) -> Outcome:
        lock = self.scratch.with_name(f"{self.local.device.queue}.lock")
        if not lock.exists():
            lock.touch()
        made = self.local.setup.order(
            task,
            self.scratch,
            timeout=timeout,
            memory=self._memory,
            inputs=inputs,
            device_lock=lock,
        )
        if isinstance(task, messages.Compile) and task.spare_cores:
            with answering(Path(made.folder), self.cores) as had_several:
                outcome = self.sandbox.run(made, self.stop)
            died = not outcome.report.done and outcome.report.phase == "finish"
            if had_several.is_set() and died and outcome.exit.cause != "timeout":
                # Its processes may only have taken too much memory together.
                return self.run(replace(task, spare_cores=False), timeout, inputs)
        else:
            outcome = self.sandbox.run(made, self.stop)
        if _could_not_start(outcome) and self.shared.close_idle():
            # A card may lack the memory for one more context, or allow only one process.
            return self.run(task, timeout, inputs)
        return self.checked(outcome)

    def shared_compiler(self, key: Hashable) -> Lent:
        return self._shared(self.shared.compilers, key, compiles=True)

    def shared_loader(self) -> Lent:
        return self._shared(self.shared.loaders, None, compiles=False)

    def run_in(self, child: SharedChild, task: messages.Task, timeout: float) -> Outcome:
        return child.run(task, timeout, self.stop, self.scratch)

    def checked(self, outcome: Outcome) -> Outcome:
        """Raises `WorkerFault` if it is the machine that failed."""
        report = outcome.report
        if report.driver_changed:
            raise DriverChanged()
        if not report.done or report.rejected or (report.unfinished and not report.unlaunched):
            self._check_room(outcome)
        if _could_not_start(outcome):
            raise WorkerFault(f"the worker cannot build: {exit_reason.explain(outcome)}")
        return outcome

    def died(self, build: Build, child: Outcome) -> Build:
        status, phase = exit_reason.status_of(child), child.report.phase
        message = {
            "timeout": f"stopped after {format_seconds(self.job.terms.timeout)}; raise --timeout",
            "out-of-memory": f"stopped at {format_bytes(self._memory)}; raise --memory",
        }.get(status) or exit_reason.explain(child)
        # A driver that dies has no build log, but may have printed why.
        log = build.log or self.keep(child.read(messages.PRINTED, messages.MOST_LOG_BYTES))
        return replace(build, status=status, phase=phase, message=message, log=log)

    def with_binary(self, build: Build, child: Outcome) -> Build:
        """The build with the binary that the child left, or else as crashed."""
        most = messages.MOST_BINARY_BYTES
        code, extras = (child.read(name, most + 1) for name in (messages.CODE, messages.EXTRAS))
        if 0 < len(code) + len(extras) <= most:
            return replace(build, binary=self.keep(code), extras=self.keep(extras))
        size = f"over the limit of {format_bytes(most)}" if code else "empty"
        return replace(build, status="crashed", phase="finish", message=f"the binary is {size}")

    def keep(self, data: bytes) -> Blob | None:
        if not data:
            return None
        self.blobs[blob := Blob.of(data)] = data
        return blob

    def product(self, build: Build) -> Product:
        return Product(build, {blob: self.blobs[blob] for blob in build.blobs})

    def _shared(self, pool: ChildPool, key: Hashable, *, compiles: bool) -> Lent:
        task, memory = messages.Open(self.local.device.fingerprint.id, compiles), self._memory
        folder = self.scratch.parent
        start = partial(SharedChild, self.sandbox, self.local.setup, task, folder, memory)
        return pool.child((key, task, memory), start, self.stop)

    def _check_room(self, child: Outcome) -> None:
        """What goes wrong on a full disk says nothing of the program."""
        said = f"{child.report.error} {child.read(messages.LOG, messages.MOST_LOG_BYTES)[-2000:]!r}"
        free = shutil.disk_usage(self.scratch).free
        if free < (_FULL_IF_SAID_BYTES if "No space left" in said else _NEARLY_FULL_BYTES):
            raise WorkerFault(
                f"the worker cannot build, as {self.scratch.parent.parent} has only"
                f" {format_bytes(free)} free",
                "make room there, or name another folder in TMPDIR",
            )

    @property
    def _memory(self) -> int:
        return min(self.job.terms.memory or self.most_memory, self.most_memory)


def _could_not_start(child: Outcome) -> bool:
    return not child.report.done and child.report.phase == "startup" and child.exit.cause == "exit"
