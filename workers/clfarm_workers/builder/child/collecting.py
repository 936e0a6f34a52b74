"""Collecting a binary's extras in a process that has never built its source. Runs in a child."""

from pathlib import Path

import pyopencl as cl

from clfarm.binaries.binary import Binary
from clfarm.binaries.loading import kernel_names, load
from clfarm_workers import drivers
from clfarm_workers.builder.child import device_query
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.sandbox.messages import CODE, EXTRAS, Loadable


def collect_extras(fingerprint_id: str, loadable: Loadable, reporter: ReportFile) -> None:
    """Leave the extras that finish the binary in this child's folder, or an empty file."""
    with reporter.phase("startup"):
        device, fingerprint, context = device_query.open_device(fingerprint_id, compiles=False)
    driver = drivers.of(fingerprint)
    binary = Binary(*(Path(loadable.folder, name).read_bytes() for name in (CODE, EXTRAS)))

    def load_kernels() -> None:
        program = load(context, [device], [binary], driver, loadable.options)
        for name in kernel_names(program):
            cl.Kernel(program, name)

    with reporter.phase("finish"):
        extras = driver.collect(binary.extras, reporter.folder / "caches", load_kernels)
    (reporter.folder / EXTRAS).write_bytes(extras)
