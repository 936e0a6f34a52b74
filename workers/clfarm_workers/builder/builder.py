"""One build, from snapshot to checked binary. It needs no server, only this machine's children."""

import contextlib
import statistics
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from clfarm.devices.build_logs import with_own_lines
from clfarm.programs import call_options
from clfarm.programs.call_layout import lay_out_call
from clfarm.programs.program import Program
from clfarm.programs.sizes import Sizes
from clfarm.programs.snapshot import Input, Snapshot, is_plain_path, lay_out
from clfarm.programs.visible_macros import Visible, visible_macros
from clfarm.records import Blob
from clfarm.system import host
from clfarm.text import exact_bytes, exact_text, printable
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.build import Build, Timing, pack_log
from clfarm_farm.builds.trial import Trial
from clfarm_workers import drivers
from clfarm_workers.builder import application_log, diagnostics, include_check, load_check
from clfarm_workers.builder.batcher import Batcher
from clfarm_workers.builder.child_runner import ChildRunner, Product
from clfarm_workers.builder.cores import ONE_CORE, Cores
from clfarm_workers.builder.load_check import Doubt
from clfarm_workers.builder.local_device import LocalDevice
from clfarm_workers.sandbox import exit_reason, messages
from clfarm_workers.sandbox.interface import Outcome, Sandbox
from clfarm_workers.sandbox.native import system

_MOST_PATIENCE_SECONDS = 120.0


@dataclass(frozen=True)
class Builder:
    sandbox: Sandbox
    local: LocalDevice
    folder: Path
    """For scratch files and the device's lock."""
    memory: int
    """The most that a build may use, whatever it asks for."""
    loads: load_check.Loads = field(default_factory=Batcher)

    def build(
        self,
        job: Job,
        snapshot: Snapshot,
        stop: threading.Event,
        cores: Cores = ONE_CORE,
    ) -> Product:
        """Setting `stop` abandons the build."""
        if reason := self._refusal(snapshot):
            return self._refused(job, reason)
        with self.runner(job, stop, cores) as runner:
            given = self._lay_out(snapshot, runner.scratch / "sources")
            macros = visible_macros(snapshot) if self.local.device.family else None
            checks = self._include_checks(snapshot, runner.scratch / "check")
            work = _Work(self, runner, given, snapshot.program, macros, checks)
            build = repeated(lambda first: work.cold_build(trials=first), job.terms.repeat)
        log = runner.blobs[build.log].decode(errors="replace") if build.log else ""
        names = diagnostics.own_names(snapshot.program, job.paths)
        found = diagnostics.parse(log, snapshot.texts, names, _source_of(snapshot, work.calls))
        return runner.product(replace(build, diagnostics=found))

    @contextlib.contextmanager
    def runner(self, job: Job, stop: threading.Event, cores: Cores) -> Iterator[ChildRunner]:
        with tempfile.TemporaryDirectory(
            prefix="build-", dir=self.folder, ignore_cleanup_errors=True
        ) as name:
            yield ChildRunner(self.sandbox, self.local, job, Path(name), self.memory, stop, cores)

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
            macros={} if self.local.device.family else None,
        )
        return Product(build, dict.fromkeys(build.blobs, log.encode()))

    def _lay_out(self, snapshot: Snapshot, sources: Path) -> Input:
        sources.mkdir()
        program, unnamed = snapshot.program, self.driver.unnamed_source
        if program.call:
            texts = dict(zip((file.sha256 for file in program.files), snapshot.texts, strict=True))
            return lay_out_call(program.call, texts, sources, unnamed)
        # Drivers cannot be given every name, such as one with a space. This one starts at a
        # child's own folder, which the child leaves only for a call.
        alias = host.WORKING_FOLDER and f"{host.WORKING_FOLDER}../../{sources.name}"
        return lay_out(snapshot, sources, "" if is_plain_path(str(sources)) else alias, unnamed)

    def _include_checks(self, snapshot: Snapshot, folder: Path) -> tuple[Input, ...]:
        """An offline compiler's binary is never served, so it needs none."""
        if system.confines_files() or self.local.compiler or not include_check.is_needed(snapshot):
            return ()
        return include_check.instrumented(self._lay_out(snapshot, folder), folder)


@dataclass
class _Work:
    builder: Builder
    runner: ChildRunner
    input: Input
    program: Program
    macros: Visible | None
    include_checks: tuple[Input, ...]
    calls: int = 0
    """How many of the program's calls succeeded before one was rejected."""

    @property
    def executable(self) -> bool:
        return not self.program.call or self.program.call.executable

    @property
    def _may_use_spare_cores(self) -> bool:
        """Not for nights and repeats, whose timings are compared with each other."""
        driver, terms = self.builder.driver, self.runner.job.terms
        on_cpu = driver.runs_on_host(self.builder.local.device.fingerprint)
        return driver.finishes_in_parallel and on_cpu and terms.repeat == 1 and not terms.nightly

    def cold_build(self, *, trials: bool, fallback: Doubt | None = None) -> Build:
        """`fallback` is why finishing failed, on a second try that leaves it out."""
        runner, job, local = self.runner, self.runner.job, self.builder.local
        wanted = job.trials if trials else ()
        sizes = _with_trial_sizes(job.sizes, job.trials)
        driver = self.builder.driver
        task: messages.Task = messages.Compile(
            *(local.device.fingerprint.id, self.input, sizes, wanted, not fallback),
            executable=self.executable,
            patience=min(_MOST_PATIENCE_SECONDS, job.terms.timeout / 10),
            macros=self.macros,
            include_checks=self.include_checks,
            spare_cores=self._may_use_spare_cores,
        )
        if local.compiler:
            task = messages.CompileOffline(
                driver.name, local.compiler, job.target or "", self.input
            )
        compiled = runner.run(task, job.terms.timeout, [runner.scratch / "sources"])
        report, log = compiled.report, compiled.read(messages.LOG, messages.MOST_LOG_BYTES)
        log = exact_bytes(with_own_lines(exact_text(log), self.program))
        build = Build(
            *(job.id, job.program_id, job.fingerprint, "ok", job.name, job.paths),
            log=runner.keep(log) if log.strip() else None,
            timings=report.timings,
            finishing=driver.finishing,
            macros=report.macros,
        )
        if report.rejected and report.done:
            self.calls = report.calls
            return replace(build, status="failed", phase="compile")
        can_fall_back = not fallback and not local.compiler
        if not report.done and report.phase != "trial":
            if report.phase == "finish" and compiled.ending.cause == "exit" and can_fall_back:
                died = Doubt(exit_reason.explain(compiled), "interrupted")
                return self.cold_build(trials=trials, fallback=died)
            return runner.died(build, compiled)
        afresh = can_fall_back and driver.collects_afresh(local.device.fingerprint)
        if afresh and report.kernels and (failure := self._collect(compiled)):
            return self.cold_build(trials=trials, fallback=failure)
        if (whole := runner.with_binary(build, compiled)).binary is None:
            return whole
        code = runner.blobs[whole.binary]
        unfinished = f"finishing failed, as {fallback.text}" if fallback else report.unfinished
        if local.compiler:
            unfinished = "it was built offline, and is never served"
        whole = replace(
            whole,
            intermediate=runner.keep(
                compiled.read(messages.INTERMEDIATE, messages.MOST_BINARY_BYTES)
            ),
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
        cleaned = application_log.clean(log, runner.scratch, driver, self.input.options)
        whole = replace(whole, interface=report.interface, packed_log=pack_log(cleaned))
        loadable = messages.Loadable(str(compiled.folder), self.input.options, self.executable)
        reference = load_check.trial_results(runner, compiled, wanted)
        checked, doubt = load_check.check(runner, self.builder.loads, whole, loadable, reference)
        if doubt and can_fall_back:
            return self.cold_build(trials=trials, fallback=doubt)
        if checked is None:
            return replace(build, status="crashed", phase="load", message=doubt and doubt.text)
        return checked

    def _collect(self, compiled: Outcome) -> Doubt | None:
        """Complete the extras in a fresh child."""
        runner = self.runner
        loadable = messages.Loadable(str(compiled.folder), self.input.options, executable=True)
        task = messages.Collect(runner.local.device.fingerprint.id, loadable)
        child = runner.run(task, runner.job.terms.timeout, [compiled.folder])
        if not child.report.done:
            return Doubt(exit_reason.explain(child), "interrupted")
        if extras := child.read(messages.EXTRAS, messages.MOST_BINARY_BYTES + 1):
            (compiled.folder / messages.EXTRAS).write_bytes(extras)
            compiled.report.unfinished, compiled.report.unlaunched = None, ()
        return None


def _source_of(snapshot: Snapshot, place: int) -> int:
    """The number of the file that the call at this place of the walk was handed."""
    program = snapshot.program
    calls = list(program.call.walk())[place:] if program.call else []
    hashes = [file.sha256 for file in program.files]
    return hashes.index(calls[0].files[0]) if calls and calls[0].files else 0


def _with_trial_sizes(sizes: Sizes, trials: tuple[Trial, ...]) -> Sizes:
    for trial in trials:
        if trial.local_size and trial.local_size not in sizes.of(trial.kernel):
            sizes |= Sizes(kernels={trial.kernel: (trial.local_size,)})
    return sizes


def repeated(build: Callable[[bool], Build], times: int) -> Build:
    """With the median timings. `build` is told whether it is the first."""
    runs = [build(True)]
    while len(runs) < times and runs[-1].status == "ok":
        runs.append(build(False))
    return _with_medians(runs) if len(runs) > 1 and runs[-1].status == "ok" else runs[-1]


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
