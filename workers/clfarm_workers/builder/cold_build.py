"""The steps of one build with empty caches: compile, finish, check, and fall back on a problem."""

import re
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from clfarm.devices.build_logs import with_own_lines
from clfarm.programs.program import Program
from clfarm.programs.sizes import Sizes
from clfarm.programs.snapshot import Snapshot
from clfarm.programs.visible_macros import Visible, visible_macros
from clfarm.text import exact_bytes, exact_text
from clfarm_farm.builds.build import Build, pack_log
from clfarm_farm.builds.trial import Trial
from clfarm_workers.builder import application_log, layout, load_check
from clfarm_workers.builder.child_runner import ChildRunner
from clfarm_workers.builder.layout import SOURCES, Layout
from clfarm_workers.builder.load_check import BinaryProblem
from clfarm_workers.sandbox import exit_reason, messages
from clfarm_workers.sandbox.interface import Outcome

_MOST_PATIENCE_SECONDS = 120.0


@dataclass
class ColdBuild:
    runner: ChildRunner
    snapshot: Snapshot
    submission: str
    """Only programs of one submission share a child. Empty for none."""
    calls: int = 0
    """How many of the program's calls succeeded before one was rejected."""

    def run(self, *, trials: bool, fallback: BinaryProblem | None = None) -> Build:
        """`fallback` is why finishing failed, on a second try that leaves it out."""
        runner = self.runner
        job, local, driver = runner.job, runner.local, runner.local.driver
        wanted = job.trials if trials else ()
        compiled, given = self._compile(wanted, finish=not fallback)
        report, log = compiled.report, compiled.read(messages.LOG, messages.MOST_LOG_BYTES)
        log = exact_bytes(with_own_lines(exact_text(log), self.snapshot.program))
        build = job.build(
            "ok",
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
            if report.phase == "finish" and compiled.exit.cause == "exit" and can_fall_back:
                died = BinaryProblem(exit_reason.explain(compiled), "interrupted")
                return self.run(trials=trials, fallback=died)
            return runner.died(build, compiled)
        loadable = messages.Loadable(str(compiled.folder), given.input.options, self._executable)
        afresh = can_fall_back and driver.collects_afresh(local.device.fingerprint)
        if afresh and report.kernels and (failure := self._collect(compiled, loadable)):
            return self.run(trials=trials, fallback=failure)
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
            sizes=self._sizes if driver.specialises else None,
            kernels=tuple(report.kernels),
        )
        if local.compiler:
            return whole
        cleaned = application_log.clean(log, given.scratch, driver, given.input.options)
        whole = replace(whole, interface=report.interface, packed_log=pack_log(cleaned))
        reference = load_check.trial_results(runner, compiled, wanted)
        checked, problem = load_check.check(runner, whole, loadable, reference)
        if problem and can_fall_back:
            return self.run(trials=trials, fallback=problem)
        if checked is None:
            return replace(build, status="crashed", phase="load", message=problem and problem.text)
        return checked

    def _compile(self, trials: tuple[Trial, ...], *, finish: bool) -> tuple[Outcome, Layout]:
        runner, timeout = self.runner, self.runner.job.terms.timeout
        if finish and not trials and self._may_share:
            key = self.submission, _compiler_flags(self.snapshot.program)
            with runner.shared_compiler(key) as child:
                if child:
                    # No path is used twice, in case the driver remembers a file by it.
                    given = layout.write(
                        self.snapshot, runner.local, child.scratch, str(child.tasks)
                    )
                    outcome = runner.run_in(child, self._task(given, (), finish), timeout)
                    # An earlier program may be to blame, so only a new child's failure counts.
                    if outcome.report.succeeded or child.tasks == 1:
                        return runner.checked(outcome), given
        given = self._layout
        task = self._task(given, trials, finish)
        return runner.run(task, timeout, [given.scratch / SOURCES]), given

    def _task(self, given: Layout, trials: tuple[Trial, ...], finish: bool) -> messages.Task:
        job, local, driver = self.runner.job, self.runner.local, self.runner.local.driver
        if local.compiler:
            target = job.target or ""
            return messages.CompileOffline(driver.name, local.compiler, target, given.input)
        parallel = driver.finishes_in_parallel and driver.runs_on_host(local.device.fingerprint)
        return messages.Compile(
            *(local.device.fingerprint.id, given.input, self._sizes, trials, finish),
            executable=self._executable,
            patience=min(_MOST_PATIENCE_SECONDS, job.terms.timeout / 10),
            macros=self._macros,
            include_checks=given.include_checks,
            # Forks add to the CPU time, which nights and repeats compare.
            spare_cores=parallel and job.terms.repeat == 1 and not job.terms.nightly,
        )

    def _collect(self, compiled: Outcome, loadable: messages.Loadable) -> BinaryProblem | None:
        """Complete the extras in a fresh child."""
        runner = self.runner
        task = messages.Collect(runner.local.device.fingerprint.id, loadable)
        child = runner.run(task, runner.job.terms.timeout, [compiled.folder])
        if not child.report.done:
            return BinaryProblem(exit_reason.explain(child), "interrupted")
        if extras := child.read(messages.EXTRAS, messages.MOST_BINARY_BYTES + 1):
            (compiled.folder / messages.EXTRAS).write_bytes(extras)
            compiled.report.unfinished, compiled.report.unlaunched = None, ()
        return None

    @property
    def _may_share(self) -> bool:
        call = self.snapshot.program.call
        # Only a build reports its registers, which shows that no cache answered.
        is_build = not call or call.kind == "build"
        worth_it = self.runner.local.driver.slow_contexts and bool(self.submission)
        return worth_it and is_build and self.runner.job.terms.repeat == 1

    @property
    def _executable(self) -> bool:
        call = self.snapshot.program.call
        return not call or call.executable

    @cached_property
    def _layout(self) -> Layout:
        return layout.write(self.snapshot, self.runner.local, self.runner.scratch)

    @cached_property
    def _macros(self) -> Visible | None:
        return visible_macros(self.snapshot) if self.runner.local.device.family else None

    @cached_property
    def _sizes(self) -> Sizes:
        """The job's, and those of its trials."""
        sizes = self.runner.job.sizes
        for trial in self.runner.job.trials:
            if trial.local_size and trial.local_size not in sizes.of(trial.kernel):
                sizes |= Sizes(kernels={trial.kernel: (trial.local_size,)})
        return sizes


def _compiler_flags(program: Program) -> tuple[str, ...]:
    """All but macros and folders. LLVM keeps options in globals, which may outlast a compile."""
    options = program.call.options if program.call else " ".join(program.options)
    return tuple(re.sub(r"(?<!\S)-[DI]\s*\S+", "", options).split())
