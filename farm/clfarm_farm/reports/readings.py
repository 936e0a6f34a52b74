"""Readings: the facts of a submission's builds that are worth comparing, small enough to keep."""

import statistics
from collections.abc import Iterator

import msgspec

from clfarm.devices.fingerprint import Fingerprint
from clfarm.hashing import sha256
from clfarm.records import FingerprintId, Id, Record, Sha256
from clfarm_farm.builds.result import Result, Row

BUILD_PHASES = ("compile", "finish")


class Timed(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    phase: str
    """`compile` and `finish` count CPU time, which a busy machine disturbs least; or `kernel`."""
    seconds: float
    spread: float = 0.0
    """How far its own samples lay apart, in seconds."""
    kernel: str = ""
    basis: str = ""
    """What else decides this time. Only times of one basis are compared."""

    @property
    def subject(self) -> tuple[str, str]:
        return self.phase, self.basis


class Usage(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    kernel: str
    registers: int | None = None
    spill_bytes: int | None = None


class Reading(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """One program on one device. Messages have no line numbers, which any edit would move."""

    program: str
    fingerprint: str
    program_id: Sha256
    declared: str
    """A hash of what the project says of the program besides: sizes, trials, expected failure."""
    status: str
    acceptable: bool
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    kernels: tuple[Usage, ...] = ()
    timings: tuple[Timed, ...] = ()

    @property
    def place(self) -> tuple[str, str]:
        return self.program, self.fingerprint

    @property
    def source(self) -> tuple[str, str]:
        return self.program_id, self.declared

    @property
    def build_seconds(self) -> float | None:
        times = [timed.seconds for timed in self.timings if timed.phase in BUILD_PHASES]
        return sum(times) if times else None

    @property
    def registers(self) -> int | None:
        return max((k.registers for k in self.kernels if k.registers is not None), default=None)

    def timed(self, like: Timed) -> Timed | None:
        return next((timed for timed in self.timings if timed.subject == like.subject), None)


class Readings(Record, frozen=True):
    submission: Id
    created: float
    devices: dict[FingerprintId, Fingerprint]
    readings: tuple[Reading, ...]
    unbuilt: tuple[tuple[str, str], ...] = ()
    """The places whose builds did not run, and so say nothing about the program."""
    repeated: bool = False
    """Whether the timings are medians of several builds."""


def has_run(row: Row) -> bool:
    return not row.build.pending and row.build.status not in ("cancelled", "lost")


def read_result(result: Result) -> Readings:
    submission = result.submission
    return Readings(
        submission.id,
        submission.created,
        {key: device.fingerprint for key, device in submission.devices.items()},
        tuple(_read(row) for row in result.rows if has_run(row)),
        tuple((row.entry.name, row.entry.fingerprint) for row in result.rows if not has_run(row)),
        submission.terms.repeat > 1,
    )


def _read(row: Row) -> Reading:
    entry, _, build = row
    messages = row.messages()

    def said(severity: str) -> list[str]:
        chosen = (message for message in messages if message.severity == severity)
        return [f"{m.file}: {m.message}" if m.file else m.message for m in chosen]

    errors = said("error") + row.problems()
    if build.status not in ("ok", "failed"):
        errors = [f"{build.status} during {build.phase}" if build.phase else build.status]
    return Reading(
        entry.name,
        entry.fingerprint,
        entry.program_id,
        _digest((entry.sizes, entry.trials, entry.expect_failure, entry.may_fail)),
        build.status,
        row.acceptable,
        tuple(errors),
        tuple(said("warning")),
        tuple(Usage(k.name, k.registers, k.spill_bytes) for k in build.kernels),
        tuple(_timings(row)) if build.status == "ok" else (),
    )


def _timings(row: Row) -> Iterator[Timed]:
    build = row.build
    # A build is also finished for the sizes and trials that others have asked of its program.
    finished_for = _digest((build.sizes, sorted(result.trial.id for result in build.trials)))
    for phase in filter(build.timings.__contains__, BUILD_PHASES):
        timing = build.timings[phase]
        walls = [run[phase] for run in build.repeats if phase in run]
        unsteady = 1 - min(walls) / timing.wall if walls and timing.wall else 0.0
        basis = finished_for if phase == "finish" else ""
        yield Timed(phase, timing.cpu, round(unsteady * timing.cpu, 6), basis=basis)
    for result in row.trials():
        if result.samples and not result.problem:
            # Other work only ever adds to a launch, so the fastest is nearest the truth.
            fastest = min(result.samples)
            spread = statistics.median(result.samples) - fastest
            basis = _digest((result.trial.id, result.clock))
            yield Timed("kernel", fastest, spread, result.trial.kernel, basis)


def _digest(value: object) -> str:
    return sha256(msgspec.json.encode(value))[:12]
