"""One build, from snapshot to checked binary. It needs no server, only this machine's children."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from clfarm.programs import call_options
from clfarm.programs.snapshot import Snapshot
from clfarm.records import Blob
from clfarm.text import printable
from clfarm_farm.backend.jobs import Job
from clfarm_workers import drivers
from clfarm_workers.builder import diagnostics
from clfarm_workers.builder.child_runner import ChildRunner, Product, SharedChildren
from clfarm_workers.builder.cold_build import ColdBuild
from clfarm_workers.builder.cores import ONE_CORE, Cores
from clfarm_workers.builder.local_device import LocalDevice
from clfarm_workers.builder.repeats import repeated
from clfarm_workers.sandbox.interface import Sandbox


@dataclass(frozen=True)
class Builder:
    sandbox: Sandbox
    local: LocalDevice
    folder: Path
    """For scratch files and the device's lock."""
    memory: int
    """The most that a build may use, whatever it asks for."""
    shared: SharedChildren = field(default_factory=SharedChildren)

    def build(
        self,
        job: Job,
        snapshot: Snapshot,
        stop: threading.Event,
        cores: Cores = ONE_CORE,
        submission: str = "",
    ) -> Product:
        """Setting `stop` abandons the build. Programs of one `submission` may share a child."""
        if reason := self._refusal(snapshot):
            return self._refused(job, reason)
        with self.runner(job, stop, cores) as runner:
            cold = ColdBuild(runner, snapshot, submission)
            build = repeated(lambda first: cold.run(trials=first), job.terms.repeat)
        log = runner.blobs[build.log].decode(errors="replace") if build.log else ""
        names = diagnostics.own_names(snapshot.program, job.paths)
        found = diagnostics.parse(log, snapshot.texts, names, _source_of(snapshot, cold.calls))
        return runner.product(replace(build, diagnostics=found))

    @contextlib.contextmanager
    def runner(self, job: Job, stop: threading.Event, cores: Cores) -> Iterator[ChildRunner]:
        with tempfile.TemporaryDirectory(
            prefix="build-", dir=self.folder, ignore_cleanup_errors=True
        ) as name:
            yield ChildRunner(
                self.sandbox, self.shared, self.local, job, Path(name), self.memory, stop, cores
            )

    @property
    def driver(self) -> drivers.Toolchain:
        return self.local.driver

    def _refusal(self, snapshot: Snapshot) -> str | None:
        call = snapshot.program.call
        if call and call.kind != "build" and self.local.compiler:
            return "an offline compiler does not compile and link in separate steps"
        return call_options.refusal(call) if call else None

    def _refused(self, job: Job, reason: str) -> Product:
        """It fails as in a compiler, so that a recorded probe is an expected failure."""
        log = f"error: {printable(reason)}\n"
        build = job.build(
            "failed",
            phase="compile",
            log=Blob.of(log.encode()),
            diagnostics=diagnostics.parse(log, ()),
            finishing=self.driver.finishing,
            macros={} if self.local.device.family else None,
        )
        return Product(build, dict.fromkeys(build.blobs, log.encode()))


def _source_of(snapshot: Snapshot, place: int) -> int:
    """The number of the file that the call at this place of the walk was handed."""
    program = snapshot.program
    calls = list(program.call.walk())[place:] if program.call else []
    hashes = [file.sha256 for file in program.files]
    return hashes.index(calls[0].files[0]) if calls and calls[0].files else 0
