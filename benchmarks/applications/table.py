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
    *("layer s", "layer/warm", "programs", "hits", "hits layer"),
    *("compiles cold", "compiles served", "compiles layer", "checks"),
)


def lines(measurements: Sequence[Measurement], *, counted: bool) -> Iterator[str]:
    """`counted` says whether the driver logs its compiles."""
    filled = [_cells(one, counted) for one in measurements]
    rows = [_COLUMNS, *([cells.get(column, "-") for column in _COLUMNS] for cells in filled)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    yield "Served: under `clfarm run`. Layer: the layer alone, with no `clfarm run`."
    yield "The target for CLBlast's layer/warm is 1.0."
    if counted:
        yield "Compiles: sources through PoCL's front end + kernels made into machine code."
    for one in measurements:
        for failure in filter(None, (one.failure, one.layer_failure)):
            yield f"\n{one.name}:\n{textwrap.indent(failure, '  ')}"


def _cells(one: Measurement, counted: bool) -> dict[str, str]:
    checks = "FAILED" if one.failure else "layer FAILED" if one.layer_failure else "ok"
    cells = {"application": one.name, "checks": checks}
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
        cells["served/cold"] = f"{_median(one.served) / one.cold.seconds:.2g}"
    for route, hits, runs in (
        ("served", "hits", one.served),
        ("layer", "hits layer", one.layer_alone),
    ):
        if not runs:
            continue
        # Taken in turns, so each pair saw the same load. A failure may leave warm runs over.
        pairs = zip(runs, one.warm, strict=False)
        cells[f"{route} s"] = f"{_median(runs):.3g}"
        cells[f"{route}/warm"] = bench.spread([ours.seconds / warm.seconds for ours, warm in pairs])
        # A run that fails a check is the last one.
        cells[hits] = str(runs[-1].hits)
        if counted:
            cells[f"compiles {route}"] = _compiles(runs[-1])
    return cells


def _median(runs: Sequence[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def _compiles(run: Run) -> str:
    return f"{run.front_end} + {run.machine_code}"
