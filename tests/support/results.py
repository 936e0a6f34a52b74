"""Results made up by hand, for what is pure: comparisons and reports."""

from clfarm.devices.fingerprint import Fingerprint
from clfarm.hashing import sha256
from clfarm.records import new_id
from clfarm_farm.builds.build import Build, Diagnostic, Timing
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.kernel import Kernel
from clfarm_farm.builds.request import Terms
from clfarm_farm.builds.result import Result, Row
from clfarm_farm.builds.submission import Entry, Submission
from clfarm_farm.builds.trial import Trial, TrialResult
from clfarm_farm.reports.comparison import compare
from clfarm_farm.reports.history import History
from clfarm_farm.reports.readings import read_result
from clfarm_farm.reports.report import Report


def device(name="H100", driver="580", module="nvidia", **more):
    fields = {"module": module, "platform": module, "device": name, "driver": driver}
    return Device(Fingerprint(fields | more))


GPU = device()


def row(
    name="blur",
    on=GPU,
    *,
    source="1",
    status=None,
    errors=(),
    warnings=(),
    line=3,
    seconds=1.0,
    launches=(),
    kernel="k",
    registers=32,
    spills=0,
):
    status = status or ("failed" if errors else "ok")
    said = [("error", text) for text in errors] + [("warning", text) for text in warnings]
    trials = (Trial(kernel, (64,)),) if launches else ()
    program_id = sha256(f"{name} {source}".encode())
    build = Build(
        *(new_id("b"), program_id, on.fingerprint.id, status),
        timings={"compile": Timing(seconds, seconds, 1)},
        kernels=(Kernel(kernel, registers, spill_bytes=spills),) * (status == "ok"),
        diagnostics=tuple(Diagnostic(kind, 0, line, 1, m, f"source of {m}") for kind, m in said),
        trials=tuple(TrialResult(t, seconds=launches[0], samples=tuple(launches)) for t in trials),
    )
    place = (name, program_id, build.fingerprint, build.id, False, (f"{name}.cl",))
    return Row(Entry(*place, trials=trials), on, build)


def result(*rows, created=1.8e9, repeat=1):
    devices = {one.entry.fingerprint: one.device for one in rows}
    entries = tuple(one.entry for one in rows)
    terms = Terms(repeat=repeat)
    return Result(Submission(new_id("s"), created, "demo", terms, devices, entries), rows)


def nights(*lists, repeats=None, **more):
    """The report of the last of these nights, each a row or a list of them."""
    results = [
        result(*([rows] if isinstance(rows, Row) else rows), created=1.8e9 + 86400 * day)
        for day, rows in enumerate(lists)
    ]
    *earlier, now = map(read_result, results)
    history = History(earlier, now)
    comparison = compare(history, 30, repeats) if earlier else None
    return Report("demo", now.created, results[-1], comparison, history, **more)
