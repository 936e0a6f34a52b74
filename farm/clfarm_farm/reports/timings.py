"""Whether a timing has moved: past the threshold, past the noise, and again on a repeat."""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from clfarm.units import format_seconds
from clfarm_farm.reports.changes import Change, ChangeKind, cause_of
from clfarm_farm.reports.readings import Reading, Timed

# Less than this is within the step of the clocks, whatever the ratio.
_LEAST_SECONDS = {"compile": 0.05, "finish": 0.05, "kernel": 0.0001}
# Three standard deviations, where noise is normal; a median is not moved by one cold start.
_MEDIAN_DEVIATIONS = 4.5


class Repeat(NamedTuple):
    new: Reading
    control: Reading | None = None
    """The old source, built again at the same time, and so under the same load."""


class _Baseline(NamedTuple):
    seconds: float
    noise: float

    @classmethod
    def of(cls, samples: Sequence[Timed]) -> Self:
        usual = statistics.median_low(sample.seconds for sample in samples)
        deviation = statistics.median_low(abs(sample.seconds - usual) for sample in samples)
        spread = statistics.median_low(sample.spread for sample in samples)
        return cls(usual, max(_MEDIAN_DEVIATIONS * deviation, spread))

    def apart(self, timed: Timed, threshold: float) -> bool:
        low, high = sorted((self.seconds, timed.seconds))
        least = _LEAST_SECONDS.get(timed.phase, 0.0)
        return high - low > max(low * threshold / 100, self.noise, timed.spread, least)

    def passed_by(self, timed: Timed, threshold: float) -> bool:
        return timed.seconds > self.seconds and self.apart(timed, threshold)


def timing_changes(
    earlier: Sequence[Reading], new: Reading, threshold: float, repeat: Repeat | None
) -> Iterator[Change]:
    """`earlier` holds the builds that compiled, the latest last.

    While neither source nor driver changes, a timing's movement is the noise, and no finding.
    """
    old = earlier[-1]
    cause = cause_of(old, new)
    if cause == "neither":
        return
    alike = [reading for reading in earlier if cause_of(reading, old) == "neither"]
    for timed in new.timings:
        samples = [sample for reading in alike if (sample := reading.timed(timed))]
        if not samples or not (baseline := _Baseline.of(samples)).apart(timed, threshold):
            continue
        kind: ChangeKind = "faster" if timed.seconds < baseline.seconds else "unconfirmed"
        if kind == "unconfirmed" and repeat and (again := repeat.new.timed(timed)):
            control = repeat.control and repeat.control.timed(timed)
            baselines = [baseline, _Baseline.of([control])] if control else [baseline]
            if not all(one.passed_by(again, threshold) for one in baselines):
                continue
            kind, timed = "slower", again
        what = f"kernel time of {timed.kernel}" if timed.kernel else f"CPU time to {timed.phase}"
        times = f"{format_seconds(baseline.seconds)} to {format_seconds(timed.seconds)}"
        yield Change(kind, *new.place, cause, f"{what}: {times}", baseline.seconds, timed.seconds)
