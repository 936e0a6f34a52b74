"""Compiling and finishing a program. Runs in a child."""

import contextlib
import os
from collections.abc import Sequence
from functools import partial

import pyopencl as cl

from clfarm.binaries.loading import read_interface
from clfarm.devices.discovery import family_name
from clfarm.devices.macro_probe import predefined
from clfarm.programs.portable_layout import Input
from clfarm.programs.visible_macros import Visible
from clfarm_farm.builds.launch_check import obstacle
from clfarm_workers import drivers
from clfarm_workers.builder import cores, include_check
from clfarm_workers.builder.child import device_query
from clfarm_workers.builder.child.kernel_resources import described, kernels_of, query
from clfarm_workers.builder.child.replay import Rejected, Replay
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.builder.child.trial_runner import TrialRunner
from clfarm_workers.drivers.family_toolchain import AssemblingToolchain
from clfarm_workers.drivers.plain import Compiled, Finished
from clfarm_workers.sandbox.messages import (
    CACHES,
    CODE,
    EXTRAS,
    INTERMEDIATE,
    PRINTED,
    Compile,
)


def compile_program(task: Compile, device_lock: str | None, reporter: ReportFile) -> None:
    report = reporter.report
    with reporter.phase("startup"):
        if task.finish:
            device_query.prepare_to_finish()
        device, fingerprint, context = device_query.open_device(task.fingerprint, compiles=True)
        driver = drivers.of(fingerprint)
        if task.macros and (family := family_name(device, fingerprint)):
            report.macros = _macros(context, family, task.macros)
    replay = Replay(context, device, driver)
    # A link's inputs are programs of their own, so only the second timing is kept.
    with reporter.phase("compile"), contextlib.suppress(Rejected):
        objection = _objection(Replay(context, device, driver), task.include_checks)
        # Else a probe's "1 error generated" would pass for the cause of a crash.
        os.truncate(reporter.folder / PRINTED, 0)
        replay.make_inputs(task.input)
    with reporter.phase("compile"):
        try:
            program, log = replay.make(task.input)
        except Rejected as rejection:
            report.rejected, report.calls, log = True, replay.calls, rejection.log
        if objection and not report.rejected:
            report.rejected, log = True, f"error: {objection}\n".encode()
        # Some drivers (Mali) compile only as each kernel is created.
        kernels = kernels_of(program) if task.executable and not report.rejected else {}
    reporter.save_log(log)
    if report.rejected:
        return
    report.interface = read_interface(program) if kernels else ()
    text, limits = log.decode(errors="replace"), device_query.limits(device, fingerprint)
    queried = [query(name, kernel, device) for name, kernel in kernels.items()]
    report.kernels = described(queried, driver, limits, text, b"")
    sizes = {
        k.name: [s for s in task.sizes.of(k.name, k.required_size) if not obstacle(k, s, limits)]
        for k in report.kernels
    }
    runner = TrialRunner(context, kernels, device_lock, reporter)
    launches = {
        name: [partial(runner.attempt, trial) for trial in task.trials if trial.kernel == name]
        for name in kernels
    }
    compiled = Compiled(
        program=program,
        device=device,
        context=context,
        options=task.input.options,
        caches=reporter.folder / CACHES,
        kernels=kernels,
        sizes=sizes,
        offset=task.sizes.offset,
        unused=[name for name in kernels if not task.sizes.launches(name)],
        patience=task.patience,
        trials=launches,
        spare_cores=partial(cores.ask, reporter.folder) if task.spare_cores else None,
    )
    with reporter.phase("finish"):
        finishes = task.finish and task.executable
        binary = driver.finish(compiled) if finishes else Finished(compiled.binary())
    (reporter.folder / CODE).write_bytes(binary.code)
    (reporter.folder / EXTRAS).write_bytes(binary.extras)
    if finishes and isinstance(driver, AssemblingToolchain):
        (reporter.folder / INTERMEDIATE).write_bytes(driver.intermediate(compiled))
    report.kernels = described(queried, driver, limits, text, binary.code)
    report.unfinished, report.unlaunched = binary.unfinished, binary.unlaunched
    report.launch_seconds = {name: round(s, 3) for name, s in binary.launch_seconds.items()}
    runner.run(task.trials, timed=False)


def _macros(
    context: cl.Context, family: str, visible: Visible
) -> dict[str, dict[str, str | None]] | None:
    """None if the driver does not tell, which costs only the family."""
    found = {}
    for standard in visible.standards:
        try:
            values = predefined(context, family, standard, visible.tested | visible.used)
        except ValueError:
            return None
        found[standard] = {
            n: v for n, v in sorted(values.items()) if v is not None or n in visible.tested
        }
    return {standard: values for standard, values in found.items() if values}


def _objection(replay: Replay, checks: Sequence[Input]) -> str | None:
    for check in checks:
        try:
            log = replay.make(check).log
        except Rejected as rejection:
            log = rejection.log
        if objection := include_check.objection(log):
            return objection
    return None
