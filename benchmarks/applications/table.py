"""The table of results, and below it the failures."""

import statistics
import textwrap
from collections.abc import Iterator, Sequence

from benchmarks import bench
from benchmarks.applications.measurement import Measurement
from benchmarks.applications.runs import Run

# A served run should take no more than this many warm runs, plus this many seconds.
FACTOR, ALLOWANCE = 1.1, 0.15
_COLUMNS = (
    *("application", "cold s", "warm s", "served s", "target s", "served/cold", "served/warm"),
    *("programs", "hits", "compiles cold", "compiles served", "checks"),
)


def lines(measurements: Sequence[Measurement], *, counted: bool) -> Iterator[str]:
    """`counted` says whether the driver logs its compiles."""
    filled = [_cells(one, counted) for one in measurements]
    rows = [_COLUMNS, *([cells.get(column, "-") for column in _COLUMNS] for cells in filled)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    if counted:
        yield "Compiles are sources through PoCL's front end + kernels made into machine code."
    for one in measurements:
        if one.failure:
            yield f"\n{one.name}:\n{textwrap.indent(one.failure, '  ')}"


def _cells(one: Measurement, counted: bool) -> dict[str, str]:
    cells = {"application": one.name, "checks": "FAILED" if one.failure else "ok"}
    if one.programs is not None:
        cells["programs"] = str(one.programs)
    if one.cold:
        cells["cold s"] = f"{one.cold.seconds:.3g}"
        if counted:
            cells["compiles cold"] = _compiles(one.cold)
    if one.warm:
        cells["warm s"] = f"{_median(one.warm):.3g}"
        cells["target s"] = f"{FACTOR * _median(one.warm) + ALLOWANCE:.3g}"
    if one.served:
        # Taken in turns, so each pair saw the same load. A failure may leave one warm run over.
        pairs = zip(one.served, one.warm, strict=False)
        cells["served s"] = f"{_median(one.served):.3g}"
        cells["served/cold"] = f"{_median(one.served) / one.cold.seconds:.2g}"
        cells["served/warm"] = bench.spread([ours.seconds / warm.seconds for ours, warm in pairs])
        # A run that fails a check is the last one.
        cells["hits"] = str(one.served[-1].hits)
        if counted:
            cells["compiles served"] = _compiles(one.served[-1])
    return cells


def _median(runs: Sequence[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def _compiles(run: Run) -> str:
    return f"{run.front_end} + {run.machine_code}"
