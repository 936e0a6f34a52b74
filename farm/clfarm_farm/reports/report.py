"""A report: all that is to be said of a submission or a night, and the verdict on it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from clfarm.text import count
from clfarm_farm.builds import wording
from clfarm_farm.builds.result import Disagreement, Result, Row
from clfarm_farm.reports.changes import Change, Comparison
from clfarm_farm.reports.history import History
from clfarm_farm.reports.readings import has_run

ReportVerdict = Literal["green", "regressed", "failing", "incomplete"]
_CAUSES = {
    "source": "from the source",
    "driver": "from a driver",
    "both": "with source and driver both changed",
    "neither": "with neither source nor driver changed",
}


class Finding(NamedTuple):
    """A change, with all the devices that it is the same on."""

    change: Change
    devices: list[str]


@dataclass(frozen=True)
class Report:
    title: str
    created: float
    result: Result | None
    """None for a night that could build nothing."""
    comparison: Comparison | None = None
    history: History | None = None
    facts: Mapping[str, str] = field(default_factory=dict)
    """What was built, such as the repository and the commit."""
    obstacles: Sequence[str] = ()
    """What kept the night from building all that it should."""
    notes: Sequence[str] = ()
    logs: Mapping[str, str] = field(default_factory=dict)
    """By build id, for those that failed."""
    disagreements: Sequence[Disagreement] = ()

    @property
    def rows(self) -> Sequence[Row]:
        return self.result.rows if self.result else ()

    @property
    def changes(self) -> Sequence[Change]:
        return self.comparison.changes if self.comparison else ()

    @cached_property
    def titles(self) -> dict[str, str]:
        return wording.device_titles(self.rows)

    @cached_property
    def failing(self) -> list[Row]:
        return [row for row in self.rows if has_run(row) and not row.acceptable]

    @cached_property
    def problems(self) -> list[str]:
        unbuilt = Counter(row.entry.fingerprint for row in self.rows if not has_run(row))
        return [
            *self.obstacles,
            *(f"{count(n, 'build')} did not run on {self.titles[k]}" for k, n in unbuilt.items()),
        ]

    @property
    def remarks(self) -> list[str]:
        own = self.result.submission.notes if self.result else ()
        return [*self.notes, *own, *map(wording.disagreement, self.disagreements)]

    @cached_property
    def findings(self) -> list[Finding]:
        found: dict[tuple[str, ...], Finding] = {}
        for change in self.changes:
            same = (change.kind, change.program, change.cause, change.detail)
            finding = found.setdefault(same, Finding(change, []))
            finding.devices.append(self.titles[change.fingerprint])
        return list(found.values())

    @cached_property
    def _changes_by_place(self) -> Mapping[tuple[str, str], list[Change]]:
        places = defaultdict(list)
        for change in self.changes:
            places[change.program, change.fingerprint].append(change)
        return places

    def changes_of(self, row: Row) -> list[Change]:
        return self._changes_by_place.get((row.entry.name, row.entry.fingerprint), [])

    @property
    def verdict(self) -> ReportVerdict:
        if self.comparison and self.comparison.regressions:
            return "regressed"
        return "incomplete" if self.problems else "failing" if self.failing else "green"

    @property
    def headline(self) -> str:
        """It holds only counts, and so no text of anyone's."""
        if not self.rows:
            return "Nothing was built"
        builds = count(len(self.rows), "build")
        causes = Counter(change.cause for change in self.changes if change.regression)
        if len(causes) == 1:
            return f"{count(causes.total(), 'regression')}, {_CAUSES[next(iter(causes))]}"
        if causes:
            listed = ", ".join(f"{n:,} {_CAUSES[cause]}" for cause, n in causes.most_common())
            return f"{count(causes.total(), 'regression')}: {listed}"
        if self.problems:
            return "Not everything was built"
        if self.failing:
            still = "still " if self.comparison else ""
            return f"{len(self.failing):,} of {builds} {still}failing"
        return f"{builds} on {count(len(self.titles), 'device')}, all good"

    def explain(self, row: Row) -> str:
        """Why a build failed, as plain text."""
        build = row.build
        lines = [*filter(None, [build.message]), *row.problems()]
        lines += [wording.diagnostic(m) for m in row.messages() if m.severity == "error"]
        return "\n".join(lines) or self.logs.get(build.id) or build.status
