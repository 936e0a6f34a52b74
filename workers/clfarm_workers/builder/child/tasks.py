"""The child itself: enter the sandbox, then do the one task."""

from pathlib import Path

from clfarm_workers.builder.child import assembling, collecting, compiling, device_query, offline
from clfarm_workers.builder.child.report_file import ReportFile
from clfarm_workers.sandbox.messages import (
    Assemble,
    Collect,
    Compile,
    CompileOffline,
    ListDevices,
    Load,
    Order,
    Prove,
)
from clfarm_workers.sandbox.native import system


def run(order: Order) -> None:
    reporter = ReportFile(Path(order.folder))
    try:
        system.enter(order)
        match task := order.task:
            case ListDevices():
                device_query.survey(reporter)
            case Prove():
                device_query.prove(task.fingerprint)
            case Compile():
                compiling.compile_program(task, order.device_lock, reporter)
            case Load():
                compiling.load_program(task, order.device_lock, reporter)
            case Collect():
                collecting.collect_extras(task.fingerprint, task.loadable, reporter)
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
