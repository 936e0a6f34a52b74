"""The one verdict on a build: whether it is good enough, and whether it is better than another.

Submitting, workers, results, installing, publishing and reindexing all ask here.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Protocol, Self

from clfarm.binaries.quality import Quality
from clfarm.programs.launch_names import launch_name
from clfarm.programs.sizes import Sizes, format_size
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.kernel import Kernel
from clfarm_farm.builds.trial import Trial, TrialResult

_MOST_REMEMBERED_TRIALS = 64
_SUBMIT = "run clfarm submit"

Grade = Literal[
    "good",
    "expected-failure",
    "other-sizes",
    "untried",
    "trial-failed",
    "compile-error",
    "assembler-error",
    "outdated",
    "unbuilt",
]


class _Asked(Protocol):
    """A request, a submission's entry, or a program that an install wants."""

    @property
    def sizes(self) -> Sizes: ...
    @property
    def trials(self) -> tuple[Trial, ...]: ...
    @property
    def expect_failure(self) -> bool: ...
    @property
    def may_fail(self) -> bool: ...


class Need(NamedTuple):
    """What is asked of a program's build."""

    sizes: Sizes
    trials: tuple[Trial, ...]
    finishing: int
    may_fail: bool = False

    @classmethod
    def of(cls, asked: _Asked, device: Device) -> Self:
        trials = asked.trials if device.runs else ()
        return cls(asked.sizes, trials, device.finishing, asked.expect_failure or asked.may_fail)


class Verdict(NamedTuple):
    grade: Grade
    cause: str = ""
    """What it lacks."""
    remedy: str = ""
    reusable: bool = False
    """Whether building again could tell nothing new. A compile error is reusable."""
    unfinished: str | None = None
    """Why a launch that is asked for will still compile."""

    @property
    def reason(self) -> str:
        return "; ".join(filter(None, (self.cause, self.remedy)))

    @property
    def complete(self) -> bool:
        """Whether it is all that was asked for, as a release must be."""
        return self.grade in ("good", "expected-failure")

    @property
    def in_doubt(self) -> bool:
        """Whether a trial that is asked for has yet to pass, so that no earlier binary will do."""
        return self.grade in ("untried", "trial-failed")

    @property
    def servable(self) -> bool:
        """Whether an application may have it. With other sizes it may be slower, but right."""
        return self.complete or self.grade == "other-sizes"


def judge(build: Build | None, need: Need) -> Verdict:
    if build is None or not build.conclusive:
        return Verdict("unbuilt", "the farm has not built it", _SUBMIT)
    if build.finishing < need.finishing:
        return Verdict("outdated", "an older version of clfarm built it", _SUBMIT)
    if build.status == "failed":
        if need.may_fail:
            return Verdict("expected-failure", reusable=True)
        see_log = f"see clfarm logs {build.id}"
        if build.phase == "finish":
            return Verdict("assembler-error", "it does not assemble", see_log, reusable=True)
        return Verdict("compile-error", "it does not compile", see_log, reusable=True)
    has_sizes = _has_sizes(build, need.sizes)
    failed, ran = failed_trials(build, need.trials), [result.trial for result in build.trials]
    reusable = (
        has_sizes
        and not (build.generic is None and _left_out_kernels(build))
        and build.fallback != "interrupted"
        and all(trial in ran for trial in need.trials)
        and all(result.cause != "interrupted" and result.trial in need.trials for result in failed)
    )
    state = reusable, _unfinished(build, need.sizes)
    for result in failed:
        cause = f"its trial of {result.trial.kernel} fails"
        return Verdict("trial-failed", cause, f"see clfarm show {build.id}", *state)
    for trial in need.trials:
        if trial not in ran and trial.id not in build.passed_before:
            cause = f"its trial of {trial.kernel} has not passed"
            return Verdict("untried", cause, _SUBMIT, *state)
    if not has_sizes:
        return Verdict("other-sizes", "it was built for other local sizes", _SUBMIT, *state)
    return Verdict("good", "", "", *state)


def failed_trials(build: Build, asked: Sequence[Trial]) -> list[TrialResult]:
    """A binary that gave another output than its source is wrong, whoever's trial showed it."""
    return [r for r in build.trials if r.cause == "mismatch" or (r.problem and r.trial in asked)]


class Mismatch(NamedTuple):
    """A binary of some program gave another output than its source."""

    finishing: int
    trial: str

    def concerns(self, build: Build) -> bool:
        """Whether this other build of that program may be as wrong."""
        passed = self.trial in (*_passed(build), *build.passed_before)
        return build.finishing <= self.finishing and not passed


def mismatch_of(build: Build) -> Mismatch | None:
    return next((Mismatch(build.finishing, one.trial.id) for one in failed_trials(build, ())), None)


def displaces(build: Build, indexed: Build | None) -> bool:
    """Whether a build takes the other's place in the index. A worse one never does."""
    if not build.conclusive or indexed is None:
        return build.conclusive
    if _rank(build) != _rank(indexed):
        return _rank(build) > _rank(indexed)
    if _was_interrupted(build) and not _was_interrupted(indexed):
        return False
    failed = {result.trial.id for result in build.trials if result.problem}
    if failed & {*_passed(indexed), *indexed.passed_before}:
        return False
    # A binary that has itself passed the same trials is in no doubt.
    in_doubt = {*_passed(build)} - {*_passed(indexed)}
    ours = quality(build) if in_doubt else quality(build)._replace(finishing_refused=False)
    return not ours.is_worse_than(quality(indexed))


def quality(build: Build) -> Quality:
    launches = None
    if build.sizes is not None:
        made = set() if build.unfinished else {*_launches(build.sizes, build.kernels)}
        launches = sorted(made | {kernel.name for kernel in build.kernels if build.generic})
    refused = build.fallback == "refused" and bool(_passed(build))
    return Quality(build.finishing, build.status == "ok", not build.unfinished, launches, refused)


def passed_before(build: Build, indexed: Build | None) -> tuple[str, ...]:
    """What a build inherits, so that one project's rebuild leaves another's trials passed."""
    if indexed is None or indexed.finishing != build.finishing or failed_trials(indexed, ()):
        return ()
    # What a plain binary passed says nothing of a finished one.
    earlier = (*(() if indexed.fallback else _passed(indexed)), *indexed.passed_before)
    ran = {result.trial.id for result in build.trials}
    return tuple(trial for trial in earlier if trial not in ran)[:_MOST_REMEMBERED_TRIALS]


def runs_generic_code(build: Build) -> bool:
    """Whether no launch of it compiles, whatever the local size."""
    if build.generic is None:
        return build.sizes is not None and not build.unfinished and not _left_out_kernels(build)
    return build.generic


def _has_sizes(build: Build, sizes: Sizes) -> bool:
    if build.sizes is None:
        return True
    made = {*_launches(build.sizes, build.kernels)}
    if not _left_out_kernels(build):
        made.update(kernel.name for kernel in build.kernels)
    return made.issuperset(_launches(sizes, build.kernels))


def _left_out_kernels(build: Build) -> bool:
    """Whether it may have code only for those kernels that a recording had launched."""
    if build.generic or build.sizes is None:
        return False
    return not all(build.sizes.launches(kernel.name) for kernel in build.kernels)


def _unfinished(build: Build, sizes: Sizes) -> str | None:
    spared = build.unlaunched and not any(map(sizes.launches, build.unlaunched))
    return None if spared or build.generic else build.unfinished


def _rank(build: Build) -> tuple[int, bool, bool]:
    return build.finishing, build.status == "ok", not failed_trials(build, ())


def _was_interrupted(build: Build) -> bool:
    return "interrupted" in (build.fallback, *(result.cause for result in build.trials))


def _passed(build: Build) -> list[str]:
    return [result.trial.id for result in build.trials if not result.problem]


def _launches(sizes: Sizes, kernels: Sequence[Kernel]) -> Iterator[str]:
    """The versions of the kernels that a driver which specialises makes for these sizes."""
    for kernel in kernels:
        if sizes.launches(kernel.name):
            yield kernel.name
        for size in sizes.of(kernel.name, kernel.required_size):
            yield launch_name(kernel.name, format_size(size))
            if kernel.name in sizes.offset:
                yield launch_name(kernel.name, format_size(size), offset=True)
