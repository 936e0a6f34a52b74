"""A submission joined with its builds, and the verdict on each."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from clfarm.programs.sizes import format_size
from clfarm.records import Blob
from clfarm_farm.builds import advice, launch_check
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.outputs import disagreement
from clfarm_farm.builds.submission import Entry, Submission
from clfarm_farm.builds.trial import TrialResult
from clfarm_farm.builds.verdict import Need, Verdict, failed_trials, judge


class Message(NamedTuple):
    """A diagnostic in the user's own paths."""

    severity: str
    file: str | None
    line: int | None
    column: int | None
    message: str
    source: str | None


class Row(NamedTuple):
    """One program on one device."""

    entry: Entry
    device: Device
    build: Build

    @classmethod
    def of(cls, submission: Submission, entry: Entry, build: Build) -> Self:
        return cls(entry, submission.devices[entry.fingerprint], build)

    @property
    def verdict(self) -> Verdict:
        """As of its own time: a later builder does not undo a result."""
        return judge(self.build, Need.of(self.entry, self.device)._replace(finishing=0))

    @property
    def acceptable(self) -> bool:
        """Whether it has ended as it should."""
        return self.verdict.servable and not self.problems()

    @property
    def failed(self) -> bool:
        """Whether it has ended, and not as it should."""
        return not self.build.pending and not self.acceptable

    def messages(self) -> list[Message]:
        paths = self.entry.paths

        def path(number: int | None) -> str | None:
            return paths[number] if number is not None and number < len(paths) else None

        def named(message: str) -> str:
            return re.sub(r"<file (\d+)>", lambda match: path(int(match[1])) or match[0], message)

        return [
            Message(d.severity, path(d.file), d.line, d.column, named(d.message), d.text)
            for d in self.build.diagnostics
        ]

    def trials(self) -> list[TrialResult]:
        """The build may hold other submissions' trials too."""
        return [result for result in self.build.trials if result.trial in self.entry.trials]

    def problems(self) -> list[str]:
        """What fails the submission although the program compiled."""
        if self.build.status != "ok":
            return []
        # A recorded launch has worked: Mesa 22.3 runs kernels that exceed its own limits.
        found = [] if self.entry.sizes.observed else self._obstacles()
        failed = failed_trials(self.build, self.entry.trials)
        return found + [f"trial of {result.trial.kernel}: {result.problem}" for result in failed]

    def _obstacles(self) -> list[str]:
        sizes, kernels = self.entry.sizes, self.build.kernels
        return [
            f"{kernel.name} at {format_size(size)}: {reason}"
            for kernel in kernels
            for size in sizes.of(kernel.name, kernel.required_size)
            if (reason := launch_check.obstacle(kernel, size, self.device.limits))
        ]

    def warnings(self) -> list[str]:
        found = list(advice.advise(self.build, self.entry.options, self.device.limits))
        found += advice.long_launches(self.trials())
        if self.build.status == "ok":
            names = [kernel.name for kernel in self.build.kernels]
            found += [
                f"local sizes are declared for {name}, but the kernels are {', '.join(names)}"
                for name in self.entry.sizes.kernels
                if name not in names
            ]
            if self.build.generic is False and self.build.kernels and self.entry.sizes.observed:
                found.append(
                    "a launch with a local size that was not recorded will still compile, because"
                    " the binary has no generic code; finishing may have timed out on a kernel that"
                    " the recording never launched"
                )
            if self.build.generic and self.build.unfinished:
                found.append(f"some launches may use slower generic code: {self.build.unfinished}")
            if self.entry.may_fail:
                found += self._obstacles()
            if self.entry.expect_failure:
                found.append("it was expected to fail, but it builds")
        elif self.build.status == "failed" and self.entry.may_fail:
            found.append(
                "it does not compile for this device; that is not an error,"
                " because it was recorded on another device"
            )
        return found

    def hints(self) -> list[str]:
        if self.entry.sizes.observed:
            return []
        return list(advice.fixed_size_hints(self.build, self.entry.sizes))


class Disagreement(NamedTuple):
    program: str
    kernel: str
    devices: tuple[str, str]
    message: str


@dataclass(frozen=True)
class Result:
    submission: Submission
    rows: tuple[Row, ...]

    @classmethod
    def of(cls, submission: Submission, builds: Iterable[Build]) -> Self:
        """The builds are in the order of its entries."""
        pairs = zip(submission.entries, builds, strict=True)
        return cls(submission, tuple(Row.of(submission, *pair) for pair in pairs))

    @property
    def pending(self) -> list[Row]:
        return [row for row in self.rows if row.build.pending]

    @property
    def failed(self) -> bool:
        """Whether any build has ended badly."""
        return any(row.failed for row in self.rows)

    def disagreements(self, read: Callable[[Blob], bytes]) -> Iterator[Disagreement]:
        """Each trial's outputs on each device, against those on the first that ran it."""
        first: dict[tuple[str, str], tuple[Row, TrialResult]] = {}
        for row in self.rows:
            for result in row.trials():
                if result.problem:
                    continue
                trial = result.trial
                other, theirs = first.setdefault((row.entry.name, trial.id), (row, result))
                if found := disagreement(result.outputs, theirs.outputs, trial.tolerance, read):
                    devices = (row.device.title, other.device.title)
                    yield Disagreement(row.entry.name, trial.kernel, devices, found)
