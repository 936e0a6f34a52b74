"""Compiling with a vendor's stand-alone compiler, for a card that is not here. Runs in a child."""

import os
import shlex
import subprocess
from pathlib import Path

from clfarm.programs.portable_layout import Input
from clfarm.system import host
from clfarm_farm.builds.kernel import Kernel
from clfarm_workers import drivers
from clfarm_workers.builder.child.device_query import TEST_KERNEL
from clfarm_workers.builder.child.kernel_resources import refine
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.drivers.plain import OUTPUT, SOURCE
from clfarm_workers.sandbox.messages import CODE, CompileOffline
from clfarm_workers.sandbox.native import system

# Clang catches its own crash and exits as it does for an error.
_CRASHED = (b"PLEASE submit a bug report", b"Internal Compiler Error")


def compile_program(task: CompileOffline, reporter: ReportFile) -> None:
    with reporter.phase("startup"):
        if task.warm_up:
            _run(task, Input(TEST_KERNEL.encode()))
    with reporter.phase("compile"):
        ran = _run(task, task.input)
    reporter.save_log(ran.stdout)
    said_so = ran.returncode and any(sign in ran.stdout for sign in _CRASHED)
    if said_so or host.describe_death(ran.returncode):
        raise ChildProcessError(f"the compiler crashed with status {ran.returncode}")
    if ran.returncode:
        reporter.report.rejected = True
        return
    code = Path(OUTPUT).read_bytes()
    (reporter.folder / CODE).write_bytes(code)
    driver, log = drivers.named(task.module), ran.stdout.decode(errors="replace")
    kernels = [Kernel(name) for name in sorted(driver.resources(log, code))]
    reporter.report.kernels = refine(kernels, driver, log, code)


def _run(task: CompileOffline, given: Input) -> subprocess.CompletedProcess[bytes]:
    Path(OUTPUT).unlink(missing_ok=True)
    Path(SOURCE).write_bytes(given.source)
    options, own = os.fsdecode(given.options), ""
    if given.folder:
        # A driver looks for the source's includes in the working directory.
        options, own = f"-I. {options}", f"{os.getcwd()}/"
    try:
        arguments = shlex.split(options)
    except ValueError as error:
        return subprocess.CompletedProcess([], 1, f"error: bad options: {error}\n".encode())
    filled = {"{arguments}": arguments, "{options}": [options or " "]}
    filled |= {name: [own + name] for name in (SOURCE, OUTPUT)}
    command = [task.compiler.executable]
    for word in task.compiler.command:
        command += filled.get(word, [word.replace("{target}", task.target)])
    ran = system.run_tool(command, given.folder or None)
    ran.stdout = ran.stdout.replace(os.fsencode(own), b"")
    return ran
