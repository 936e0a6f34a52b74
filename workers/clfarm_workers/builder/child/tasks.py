"""The child itself: enter the sandbox, then do its task, or a shared child's many."""

import contextlib
import itertools
import time
from pathlib import Path

import msgspec

from clfarm_workers.builder.child import (
    assembling,
    binary_loading,
    compiling,
    device_query,
    offline,
)
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.sandbox.messages import (
    IDLE,
    TASK,
    Assemble,
    Collect,
    Compile,
    CompileOffline,
    ListDevices,
    Load,
    Open,
    Order,
    Prove,
    Task,
)
from clfarm_workers.sandbox.native import system

_POLL_SECONDS = 0.005


def run(order: Order) -> None:
    _do(order.task, order)
    # The worker ends a shared child.
    for number in itertools.count() if isinstance(order.task, Open) else ():
        Path(order.folder, IDLE.format(number)).touch()
        _do(_await_task(Path(order.folder, TASK.format(number + 1))), order)


def _await_task(path: Path) -> Task:
    while True:
        # Windows also denies a file for a moment after it is renamed.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            task: Task = msgspec.json.decode(path.read_bytes(), type=Task)
            return task
        time.sleep(_POLL_SECONDS)


def _do(task: Task, order: Order) -> None:
    reporter = ReportFile(Path(order.folder))
    try:
        if task is order.task:
            system.enter(order)
        match task:
            case ListDevices():
                device_query.survey(reporter)
            case Prove():
                device_query.prove(task.fingerprint)
            case Open():
                with reporter.phase("startup"):
                    device_query.prepare_to_finish()
                    device_query.open_device(task.fingerprint, compiles=task.compiles)
            case Compile():
                compiling.compile_program(task, order.device_lock, reporter)
            case Load():
                binary_loading.load_program(task, order.device_lock, reporter)
            case Collect():
                binary_loading.collect_extras(task, reporter)
            case CompileOffline():
                offline.compile_program(task, reporter)
            case Assemble():
                assembling.assemble(task, reporter)
        reporter.report.done = True
    except device_query.DeviceGone:
        reporter.report.driver_changed = True
    except Exception as error:
        reporter.report.error = f"{type(error).__name__}: {error}"
    reporter.save()
