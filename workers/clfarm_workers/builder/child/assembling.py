"""Running a vendor's assembler on what the driver's front end made. Runs in a child."""

import shutil
from pathlib import Path

from clfarm.system import host
from clfarm_farm.builds.kernel import Kernel
from clfarm_workers import drivers
from clfarm_workers.builder.child.kernel_resources import described
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.drivers.plain import ASSEMBLY, OUTPUT
from clfarm_workers.sandbox.messages import CODE, EXTRAS, Assemble
from clfarm_workers.sandbox.native import system


def assemble(task: Assemble, reporter: ReportFile) -> None:
    # Its messages name the file, and must not change with the folder.
    shutil.copyfile(task.source, ASSEMBLY)
    with reporter.phase("finish"):
        ran = system.run_tool(task.command)
    reporter.save_log(ran.stdout)
    if death := host.describe_death(ran.returncode):
        raise ChildProcessError(f"the assembler crashed ({death})")
    if ran.returncode:
        reporter.report.rejected = True
        return
    code = Path(OUTPUT).rename(reporter.folder / CODE).read_bytes()
    (reporter.folder / EXTRAS).touch()
    kernels = [
        Kernel(kernel.name, required_size=kernel.required_size, arguments=kernel.arguments)
        for kernel in task.kernels
    ]
    assert task.limits, "a family has the limits of the device that builds for it"
    log, driver = ran.stdout.decode(errors="replace"), drivers.named(task.module)
    reporter.report.kernels = described(kernels, driver, task.limits, log, code)
