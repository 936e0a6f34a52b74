"""`--repeat`: several cold builds, and their median timings."""

import statistics
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from clfarm_farm.builds.build import Build, Timing


def repeated(build: Callable[[bool], Build], times: int) -> Build:
    """With the median timings. `build` is told whether it is the first."""
    runs = [build(True)]
    while len(runs) < times and runs[-1].status == "ok":
        runs.append(build(False))
    return _with_medians(runs) if len(runs) > 1 and runs[-1].status == "ok" else runs[-1]


def _with_medians(runs: list[Build]) -> Build:
    def median(phase: str, name: str) -> Any:
        return statistics.median(
            getattr(r.timings[phase], name) for r in runs if phase in r.timings
        )

    timings = {
        phase: Timing(median(phase, "wall"), median(phase, "cpu"), int(median(phase, "peak_bytes")))
        for phase in runs[0].timings
    }
    repeats = tuple({phase: timing.wall for phase, timing in run.timings.items()} for run in runs)
    return replace(runs[0], timings=timings, repeats=repeats)
