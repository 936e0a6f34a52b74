"""One build, from snapshot to checked binary. It needs no server, only this machine's children."""

import contextlib
import shutil
import statistics
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from clfarm.binaries.binary import Binary
from clfarm.devices.build_logs import with_own_lines
from clfarm.programs import call_options
from clfarm.programs.call_layout import lay_out_call
from clfarm.programs.program import Program
from clfarm.programs.sizes import Sizes
from clfarm.programs.snapshot import Input, Snapshot, is_plain_path, lay_out
from clfarm.records import Blob
from clfarm.text import exact_bytes, exact_text, printable
from clfarm.units import format_bytes, format_seconds
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.build import Build, Timing, pack_log
from clfarm_farm.builds.outputs import disagreement
from clfarm_farm.builds.trial import Trial, TrialResult
from clfarm_workers import drivers
from clfarm_workers.builder import application_log, diagnostics
from clfarm_workers.builder.batcher import Batcher
from clfarm_workers.builder.local_device import LocalDevice
from clfarm_workers.sandbox import exit_reason, messages
from clfarm_workers.sandbox.forkserver import Forkserver, Outcome, WorkerFault

# Loading takes moments, so it gets this long even from a build that has used up its time.
_LEAST_LOAD_SECONDS = 60.0
_MOST_PATIENCE_SECONDS = 120.0
# A driver that meets a full disk may say anything, and removes its files before we look.
_NEARLY_FULL_BYTES, _FULL_IF_SAID_BYTES = 64 * 2**20, 2**30
# Drivers cannot be given every name, such as one with a space. This one starts at a child's own
# folder, which the child leaves only for a call.
_SOURCES_ALIAS = "/proc/self/cwd/../../sources"
Quiet = Callable[[], contextlib.AbstractContextManager[object]]


class DriverChanged(WorkerFault):
    """The device no longer has the fingerprint that the job is for."""


class Product(NamedTuple):
    build: Build
    blobs: dict[Blob, bytes]

    @property
    def binary(self) -> Binary:
        parts = (self.build.binary, self.build.extras)
        return Binary(*(self.blobs[part] if part else b"" for part in parts))


@dataclass(frozen=True)
class Builder:
    forkserver: Forkserver
    local: LocalDevice
    folder: Path
    """For scratch files and the device's lock."""
    memory: int
    """The most that a build may use, whatever it asks for."""
    loads: Batcher[messages.Loadable, messages.Loaded] = field(default_factory=Batcher)

    def build(
        self,
        job: Job,
        snapshot: Snapshot,
        stop: threading.Event,
        quiet: Quiet = contextlib.nullcontext,
    ) -> Product:
        """Setting `stop` abandons the build. `quiet` is entered while a CPU device is timed."""
        if reason := self._refusal(snapshot):
            return self._refused(job, reason)
        with tempfile.TemporaryDirectory(prefix="build-", dir=self.folder) as scratch:
            given = self._lay_out(snapshot, Path(scratch, "sources"))
            work = _Work(self, job, Path(scratch), given, snapshot.program, stop, quiet)
            runs = [work.cold_build(trials=True)]
            while len(runs) < job.terms.repeat and runs[-1].status == "ok":
                runs.append(work.cold_build(trials=False))
        build = _with_medians(runs) if len(runs) > 1 and runs[-1].status == "ok" else runs[-1]
        log = work.blobs[build.log].decode(errors="replace") if build.log else ""
        names = diagnostics.own_names(snapshot.program, job.paths)
        found = diagnostics.parse(log, snapshot.texts, names, _source_of(snapshot, work.calls))
        build = replace(build, diagnostics=found)
        return Product(build, {blob: work.blobs[blob] for blob in build.blobs})

    @property
    def driver(self) -> drivers.Toolchain:
        return drivers.of(self.local.device.fingerprint)

    def _refusal(self, snapshot: Snapshot) -> str | None:
        call = snapshot.program.call
        if call and call.kind != "build" and self.local.compiler:
            return "an offline compiler does not compile and link in separate steps"
        return call_options.refusal(call) if call else None

    def _refused(self, job: Job, reason: str) -> Product:
        """It fails as in a compiler, so that a recorded probe is an expected failure."""
        log = f"error: {printable(reason)}\n"
        build = Build(
            *(job.id, job.program_id, job.fingerprint, "failed", job.name, job.paths),
            phase="compile",
            log=Blob.of(log.encode()),
            diagnostics=diagnostics.parse(log, ()),
            finishing=self.driver.finishing,
        )
        return Product(build, dict.fromkeys(build.blobs, log.encode()))

    def _lay_out(self, snapshot: Snapshot, sources: Path) -> Input:
        sources.mkdir()
        program, unnamed = snapshot.program, self.driver.unnamed_source
        if program.call:
            texts = dict(zip((file.sha256 for file in program.files), snapshot.texts, strict=True))
            return lay_out_call(program.call, texts, sources, unnamed)
        alias = "" if is_plain_path(str(sources)) else _SOURCES_ALIAS
        return lay_out(snapshot, sources, alias, unnamed)


class _Doubt(NamedTuple):
    """Why a binary is not to be trusted."""

    text: str
    cause: Literal["refused", "interrupted"] = "refused"


@dataclass
class _Work:
    builder: Builder
    job: Job
    scratch: Path
    input: Input
    program: Program
    stop: threading.Event
    quiet: Quiet
    blobs: dict[Blob, bytes] = field(default_factory=dict)
    calls: int = 0
    """How many of the program's calls succeeded before one was rejected."""

    @property
    def executable(self) -> bool:
        return not self.program.call or self.program.call.executable

    def cold_build(self, *, trials: bool, fallback: _Doubt | None = None) -> Build:
        """`fallback` is why finishing failed, on a second try that leaves it out."""
        job, local = self.job, self.builder.local
        wanted = job.trials if trials else ()
        sizes = _with_trial_sizes(job.sizes, job.trials)
        driver = self.builder.driver
        task: messages.Task = messages.Compile(
            *(job.fingerprint, self.input, sizes, wanted, not fallback, self.executable),
            patience=min(_MOST_PATIENCE_SECONDS, job.terms.timeout / 10),
        )
        if local.compiler:
            task = messages.CompileOffline(
                driver.name, local.compiler, job.target or "", self.input
            )
        compiled = self._run(task, job.terms.timeout, [self.scratch / "sources"])
        report, log = compiled.report, compiled.read(messages.LOG, messages.MOST_LOG_BYTES)
        log = exact_bytes(with_own_lines(exact_text(log), self.program))
        build = Build(
            *(job.id, job.program_id, job.fingerprint, "ok", job.name, job.paths),
            log=self._keep(log) if log.strip() else None,
            timings=report.timings,
            finishing=driver.finishing,
        )
        if report.rejected and report.done:
            self.calls = report.calls
            return replace(build, status="failed", phase="compile")
        can_fall_back = not fallback and not local.compiler
        if not report.done and report.phase != "trial":
            if report.phase == "finish" and compiled.ending.cause == "exit" and can_fall_back:
                died = _Doubt(exit_reason.explain(compiled), "interrupted")
                return self.cold_build(trials=trials, fallback=died)
            return self._died(build, compiled)
        code, extras = (
            compiled.read(n, messages.MOST_BINARY_BYTES + 1)
            for n in (messages.CODE, messages.EXTRAS)
        )
        if not 0 < len(code) + len(extras) <= messages.MOST_BINARY_BYTES:
            size = (
                f"over the limit of {format_bytes(messages.MOST_BINARY_BYTES)}" if code else "empty"
            )
            return replace(build, status="crashed", phase="finish", message=f"the binary is {size}")
        unfinished = f"finishing failed, as {fallback.text}" if fallback else report.unfinished
        if local.compiler:
            unfinished = "it was built offline, and is never served"
        whole = replace(
            build,
            binary=self._keep(code),
            extras=self._keep(extras),
            unfinished=unfinished,
            unlaunched=report.unlaunched,
            launch_seconds=report.launch_seconds,
            generic=bool(driver.with_generic_code(code, {})) if driver.specialises else None,
            fallback=fallback and fallback.cause,
            sizes=sizes if driver.specialises else None,
            kernels=tuple(report.kernels),
        )
        if local.compiler:
            return whole
        cleaned = application_log.clean(log, self.scratch, driver, self.input.options)
        whole = replace(whole, interface=report.interface, packed_log=pack_log(cleaned))
        checked, doubt = self._check(whole, compiled, wanted)
        if doubt and can_fall_back:
            return self.cold_build(trials=trials, fallback=doubt)
        if checked is None:
            return replace(build, status="crashed", phase="load", message=doubt and doubt.text)
        return checked

    def _check(
        self, build: Build, compiled: Outcome, trials: tuple[Trial, ...]
    ) -> tuple[Build | None, _Doubt | None]:
        """Load the binary in a clean child and time the trials; also any doubt about it."""
        names = [kernel.name for kernel in build.kernels]
        fingerprint = self.builder.local.device.fingerprint
        loadable = messages.Loadable(str(compiled.folder), self.input.options, self.executable)
        if self.builder.driver.slow_contexts and not build.unfinished and not trials:
            shared = self.builder.loads.submit(loadable, self._load_together)
            if shared and shared.kernels == names:
                return replace(build, timings=build.timings | {"load": shared.timing}), None
        reference = _results(compiled, trials)
        runnable = tuple(result.trial for result in reference if not result.problem)
        on_cpu = self.builder.driver.runs_on_host(fingerprint)
        with self.quiet() if runnable and on_cpu else contextlib.nullcontext():
            loaded = self._load([loadable], runnable)
        if not loaded.report.loads:
            why = f"a clean process cannot load the binary: {exit_reason.explain(loaded)}"
            return None, _Doubt(why, "refused" if loaded.report.error else "interrupted")
        if loaded.report.loads[0].kernels != names:
            return None, _Doubt("the binary has other kernels than the source")
        timed = {result.trial: result for result in _results(loaded, runnable)}
        results, doubt = [], None
        for expected in reference:
            result = timed.get(expected.trial, expected)
            if not result.problem and (found := self._compare(result, loaded, expected, compiled)):
                doubt = _Doubt(f"the binary's output is not the source build's: {found}")
                result = replace(result, problem=doubt.text, cause="mismatch")
            results.append(result)
        timings = {name: timing for name, timing in build.timings.items() if name != "trial"}
        timings |= {name: t for name, t in loaded.report.timings.items() if name != "startup"}
        return replace(build, timings=timings, trials=tuple(results)), doubt

    def _load(
        self, loadables: Sequence[messages.Loadable], trials: tuple[Trial, ...] = ()
    ) -> Outcome:
        task = messages.Load(self.job.fingerprint, tuple(loadables), trials)
        folders = [Path(loadable.folder) for loadable in loadables]
        return self._run(task, max(self.job.terms.timeout, _LEAST_LOAD_SECONDS), folders)

    def _load_together(
        self, loadables: Sequence[messages.Loadable]
    ) -> dict[messages.Loadable, messages.Loaded]:
        """If anything goes wrong, none counts, and each binary is loaded again by itself."""
        report = self._load(loadables).report
        return dict(zip(loadables, report.loads, strict=True)) if report.done else {}

    def _compare(
        self, result: TrialResult, loaded: Outcome, expected: TrialResult, compiled: Outcome
    ) -> str | None:
        for child, outputs in ((loaded, result.outputs), (compiled, expected.outputs)):
            for blob in (output.blob for output in outputs if output.stored):
                if (
                    blob not in self.blobs
                    and self._keep(child.read(blob.sha256, blob.size)) != blob
                ):
                    raise WorkerFault("a trial's output was not written whole")
        tolerance = result.trial.tolerance
        return disagreement(result.outputs, expected.outputs, tolerance, self.blobs.__getitem__)

    def _run(self, task: messages.Task, timeout: float, inputs: Sequence[Path]) -> Outcome:
        builder = self.builder
        lock = builder.folder / f"{builder.local.device.queue}.lock"
        lock.touch()
        made = builder.local.setup.order(
            task,
            self.scratch,
            timeout=timeout,
            memory=self._memory,
            inputs=inputs,
            device_lock=lock,
        )
        outcome = builder.forkserver.run(made, self.stop)
        report = outcome.report
        if report.driver_changed:
            raise DriverChanged("the driver is not the one that the worker started with")
        if not report.done or report.rejected or (report.unfinished and not report.unlaunched):
            self._check_room(outcome)
        if not report.done and report.phase == "startup" and outcome.ending.cause == "exit":
            raise WorkerFault(f"the worker cannot build: {exit_reason.explain(outcome)}")
        return outcome

    def _check_room(self, child: Outcome) -> None:
        """What goes wrong on a full disk says nothing of the program."""
        said = f"{child.report.error} {child.read(messages.LOG, messages.MOST_LOG_BYTES)[-2000:]!r}"
        free = shutil.disk_usage(self.scratch).free
        if free < (_FULL_IF_SAID_BYTES if "No space left" in said else _NEARLY_FULL_BYTES):
            raise WorkerFault(
                f"the worker cannot build, as {self.builder.folder.parent} has only"
                f" {format_bytes(free)} free",
                "make room there, or name another folder in TMPDIR",
            )

    def _died(self, build: Build, child: Outcome) -> Build:
        status, phase = exit_reason.status_of(child), child.report.phase
        message = {
            "timeout": f"stopped after {format_seconds(self.job.terms.timeout)}; raise --timeout",
            "out-of-memory": f"stopped at {format_bytes(self._memory)}; raise --memory",
        }.get(status) or exit_reason.explain(child)
        # A driver that dies has no build log, but may have printed why.
        log = build.log or self._keep(child.read(messages.PRINTED, messages.MOST_LOG_BYTES))
        return replace(build, status=status, phase=phase, message=message, log=log)

    @property
    def _memory(self) -> int:
        return min(self.job.terms.memory or self.builder.memory, self.builder.memory)

    def _keep(self, data: bytes) -> Blob | None:
        if not data:
            return None
        self.blobs[blob := Blob.of(data)] = data
        return blob


def _source_of(snapshot: Snapshot, place: int) -> int:
    """The number of the file that the call at this place of the walk was handed."""
    program = snapshot.program
    calls = list(program.call.walk())[place:] if program.call else []
    hashes = [file.sha256 for file in program.files]
    return hashes.index(calls[0].files[0]) if calls and calls[0].files else 0


def _results(child: Outcome, trials: tuple[Trial, ...]) -> list[TrialResult]:
    """A result for every trial, also for the one that killed the child and those after it."""
    results = child.report.trials[: len(trials)]
    reasons = [exit_reason.explain(child), *["not run, as an earlier trial died"] * len(trials)]
    rest = zip(trials[len(results) :], reasons, strict=False)
    return results + [TrialResult(trial, reason, cause="interrupted") for trial, reason in rest]


def _with_trial_sizes(sizes: Sizes, trials: tuple[Trial, ...]) -> Sizes:
    for trial in trials:
        if trial.local_size and trial.local_size not in sizes.of(trial.kernel):
            sizes |= Sizes(kernels={trial.kernel: (trial.local_size,)})
    return sizes


def _with_medians(runs: list[Build]) -> Build:
    def median(phase: str, name: str) -> Any:
        return statistics.median(
            getattr(r.timings[phase], name) for r in runs if phase in r.timings
        )

    timings = {
        phase: Timing(median(phase, "wall"), median(phase, "cpu"), int(median(phase, "peak_bytes")))
        for phase in runs[0].timings
    }
    repeats = tuple({phase: timing.wall for phase, timing in run.timings.items()} for run in runs)
    return replace(runs[0], timings=timings, repeats=repeats)
