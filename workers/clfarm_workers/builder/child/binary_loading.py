"""Loading a binary that another child made, as an application would. Runs in a child."""

import pyopencl as cl

from clfarm.binaries.binary import Binary
from clfarm.binaries.loading import load
from clfarm_workers import drivers
from clfarm_workers.builder.child import device_query
from clfarm_workers.builder.child.kernel_resources import kernels_of
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.builder.child.trial_runner import TrialRunner
from clfarm_workers.sandbox.messages import CACHES, EXTRAS, Collect, Load


def load_program(task: Load, device_lock: str | None, reporter: ReportFile) -> None:
    with reporter.phase("startup"):
        device, fingerprint, context = device_query.open_device(task.fingerprint, compiles=False)
    driver, loadable = fingerprint.driver, task.loadable
    code, extras = loadable.read()
    with reporter.phase("load"):
        if loadable.executable:
            served = Binary(driver.with_generic_code(code, {}) or code, extras)
            kernels = kernels_of(load(context, [device], [served], driver, loadable.options))
        else:
            cl.Program(context, [device], [code])
            kernels = {}
    reporter.report.loaded = list(kernels)
    TrialRunner(context, kernels, device_lock, reporter).run(task.trials, timed=True)


def collect_extras(task: Collect, reporter: ReportFile) -> None:
    """Leave the extras that finish the binary in this child's folder, or an empty file."""
    with reporter.phase("startup"):
        device, fingerprint, context = device_query.open_device(task.fingerprint, compiles=False)
    driver, binary = drivers.of(fingerprint), Binary(*task.loadable.read())

    def load_kernels() -> None:
        kernels_of(load(context, [device], [binary], driver, task.loadable.options))

    with reporter.phase("finish"):
        extras = driver.collect(binary.extras, reporter.folder / CACHES, load_kernels)
    (reporter.folder / EXTRAS).write_bytes(extras)
