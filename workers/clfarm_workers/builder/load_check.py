"""The load check: a clean child loads the binary, and its trials must give the source's output."""

import contextlib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from clfarm_farm.builds.build import Build
from clfarm_farm.builds.outputs import disagreement
from clfarm_farm.builds.trial import Trial, TrialResult
from clfarm_workers.builder.child_runner import ChildRunner
from clfarm_workers.sandbox import exit_reason
from clfarm_workers.sandbox.interface import Outcome, WorkerFault
from clfarm_workers.sandbox.messages import CODE, EXTRAS, ChildReport, Load, Loadable

# Loading takes moments, so it gets this long even from a build that has used up its time.
_LEAST_SECONDS = 60.0


class BinaryProblem(NamedTuple):
    """Why a binary is not to be trusted."""

    text: str
    cause: Literal["refused", "interrupted"] = "refused"


def check(
    runner: ChildRunner,
    build: Build,
    loadable: Loadable,
    reference: Sequence[TrialResult],
) -> tuple[Build | None, BinaryProblem | None]:
    """The build with its timed trials, and any problem. The runner has the reference's outputs."""
    names = [kernel.name for kernel in build.kernels]
    fingerprint, driver = runner.local.device.fingerprint, runner.local.driver
    if driver.slow_contexts and not build.unfinished and not reference:
        shared = _load_in_shared_child(runner, loadable)
        if shared and shared.loaded == names:
            return replace(build, timings=build.timings | {"load": shared.timings["load"]}), None
    runnable = tuple(result.trial for result in reference if not result.problem)
    on_cpu = driver.runs_on_host(fingerprint)
    with runner.cores.alone() if runnable and on_cpu else contextlib.nullcontext():
        timeout = max(runner.job.terms.timeout, _LEAST_SECONDS)
        task = Load(fingerprint.id, loadable, runnable)
        loaded = runner.run(task, timeout, [Path(loadable.folder)])
    if loaded.report.loaded is None:
        why = f"a clean process cannot load the binary: {exit_reason.explain(loaded)}"
        return None, BinaryProblem(why, "refused" if loaded.report.error else "interrupted")
    if loaded.report.loaded != names:
        return None, BinaryProblem("the binary and the source have different kernels")
    timed = {result.trial: result for result in trial_results(runner, loaded, runnable)}
    results, problem, read = [], None, runner.blobs.__getitem__
    for expected in reference:
        result = timed.get(expected.trial, expected)
        compared = result.outputs, expected.outputs, result.trial.tolerance
        if not result.problem and (found := disagreement(*compared, read)):
            problem = BinaryProblem(f"the binary's output is not the source build's: {found}")
            result = replace(result, problem=problem.text, cause="mismatch")
        results.append(result)
    timings = {name: timing for name, timing in build.timings.items() if name != "trial"}
    timings |= {name: t for name, t in loaded.report.timings.items() if name != "startup"}
    return replace(build, timings=timings, trials=tuple(results)), problem


def trial_results(
    runner: ChildRunner, child: Outcome, trials: tuple[Trial, ...]
) -> list[TrialResult]:
    """A result for every trial, also for the one that killed the child and those after it."""
    results = child.report.trials[: len(trials)]
    for blob in (out.blob for result in results for out in result.outputs if out.stored):
        if blob not in runner.blobs and runner.keep(child.read(blob.sha256, blob.size)) != blob:
            raise WorkerFault("a trial's output was not written whole")
    reasons = [exit_reason.explain(child), *["not run, as an earlier trial died"] * len(trials)]
    rest = zip(trials[len(results) :], reasons, strict=False)
    return results + [TrialResult(trial, reason, cause="interrupted") for trial, reason in rest]


def _load_in_shared_child(runner: ChildRunner, loadable: Loadable) -> ChildReport | None:
    """None if anything goes wrong. Only a new child's failure counts against a binary."""
    with runner.shared_loader() as child:
        if not child:
            return None
        for name in (CODE, EXTRAS):
            shutil.copyfile(Path(loadable.folder, name), child.sources / name)
        own = replace(loadable, folder=str(child.sources))
        task = Load(runner.local.device.fingerprint.id, own)
        report = runner.run_in(child, task, _LEAST_SECONDS).report
    return report if report.done else None
