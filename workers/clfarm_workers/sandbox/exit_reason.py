"""What to say of a child that did not finish its task."""

from clfarm.system import host
from clfarm_farm.builds.build import BuildStatus
from clfarm_workers.sandbox.interface import Outcome
from clfarm_workers.sandbox.messages import LOG, MOST_LOG_BYTES, PRINTED
from clfarm_workers.sandbox.native import system

_NO_MEMORY = ("std::bad_alloc", "out of memory", "OUT_OF_HOST_MEMORY", "MemoryError")


def status_of(outcome: Outcome) -> BuildStatus:
    if outcome.exit.cause == "timeout" or outcome.exit.status == system.ALARM_STATUS:
        return "timeout"
    said = f"{outcome.report.error} {_output_tail(outcome)}"
    if outcome.exit.cause == "memory" or any(sign in said for sign in _NO_MEMORY):
        return "out-of-memory"
    return "crashed"


def explain(outcome: Outcome) -> str:
    ended, report = outcome.exit, outcome.report
    if status_of(outcome) == "timeout":
        return "it ran past its time limit"
    if ended.cause == "memory":
        return "it ran past its memory limit"
    if report.error:
        return " ".join(report.error.split())[:300]
    if report.rejected:
        return " ".join(outcome.read(LOG, 300).decode(errors="replace").split())
    if report.driver_changed:
        return "the driver does not list the device inside the sandbox"
    if death := host.describe_death(ended.status):
        how = f"the driver crashed ({death.lower()})"
    else:
        how = f"the driver exited with status {ended.status}"
    return f"{how}: {words}" if (words := _output_tail(outcome)) else how


def _output_tail(outcome: Outcome) -> str:
    printed = outcome.read(PRINTED, MOST_LOG_BYTES).decode(errors="replace")
    return " ".join(" ".join(printed.strip().splitlines()[-3:]).split())[-300:]
