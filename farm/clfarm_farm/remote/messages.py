"""The bodies of the requests that commands make of a server, and of their replies."""

from collections.abc import Sequence
from typing import Annotated, Self

import msgspec

from clfarm.binaries.server.messages import SentProgram, Upload
from clfarm.binaries.server.token import Scope
from clfarm.programs.sizes import Sizes
from clfarm.records import FingerprintId, Id, Sha256
from clfarm_farm.backend.fleet import Worker
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Terms
from clfarm_farm.builds.result import Result
from clfarm_farm.builds.submission import Entry, Submission
from clfarm_farm.builds.trial import Trial
from clfarm_farm.projects.selection import Selection


class TokenReply(msgspec.Struct, frozen=True):
    name: str
    scope: Scope
    expires: float | None
    now: float
    """By the farm's clock, as `expires` is."""


class MemberReply(msgspec.Struct, frozen=True):
    device: Device
    workers: tuple[Worker, ...]
    expected: bool


class DeviceList(msgspec.Struct, frozen=True):
    devices: list[MemberReply]


class SelectionReply(msgspec.Struct, frozen=True):
    devices: list[Device]
    most_request_bytes: int
    """The server's limit on a submission's body."""


class SentRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    """One program for one device."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    program: Sha256
    sizes: Sizes = Sizes()
    trials: tuple[Trial, ...] = ()
    expect_failure: bool = False
    may_fail: bool = False
    paths: tuple[str, ...] | None = None
    notes: tuple[str, ...] | None = None
    """These two replace the sent program's, where equal files lie in two places."""


class DeviceRequests(msgspec.Struct, frozen=True):
    fingerprint: FingerprintId
    """Of one of the selection's devices."""
    requests: Sequence[SentRequest]


class NewSubmission(msgspec.Struct, frozen=True):
    project: str
    selection: Selection
    devices: Sequence[DeviceRequests]
    upload: Upload
    without_sources: Sequence[SentProgram] = ()
    """The programs that are not in the upload, as the farm may have their builds."""
    terms: Terms = Terms()


class ResultReply(msgspec.Struct, frozen=True):
    submission: Submission
    builds: list[Build]
    """In the order of its entries."""

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(result.submission, [row.build for row in result.rows])

    def result(self) -> Result:
        return Result.of(self.submission, self.builds)


class SubmissionReply(msgspec.Struct, frozen=True):
    result: ResultReply | None
    """None if nothing was submitted, for lack of sources."""
    needed: Sequence[Sha256] = ()
    """The programs that must be in the upload."""


class RowReply(msgspec.Struct, frozen=True):
    entry: Entry
    device: Device
    build: Build


class UpdateQuery(msgspec.Struct, frozen=True):
    """What a waiter knows. An entry's number is its place in the submission, from 0."""

    pending: bytes
    """A bit for each entry that has not ended; entry 0 is the lowest bit of the first byte."""
    running: Sequence[int] = ()
    wait: bool = False
    """Whether the reply may be held back for about a second, while nothing changes."""

    @classmethod
    def of(cls, result: Result, *, wait: bool) -> Self:
        bits, running = bytearray(len(result.rows) // 8 + 1), []
        for number, row in enumerate(result.rows):
            bits[number // 8] |= row.build.pending << number % 8
            if row.build.status == "running":
                running.append(number)
        return cls(bytes(bits), running, wait)

    def is_pending(self, number: int) -> bool:
        return number // 8 < len(self.pending) and bool(self.pending[number // 8] >> number % 8 & 1)


class SentDisagreement(msgspec.Struct, frozen=True):
    program: str
    kernel: str
    devices: tuple[str, str]
    message: str


class DisagreementList(msgspec.Struct, frozen=True):
    disagreements: list[SentDisagreement]
    notes: list[str]
    """Why the outputs could not be compared."""


class Cancellation(msgspec.Struct, frozen=True):
    id: Id
    """Of a submission or a build."""


class CancellationReply(msgspec.Struct, frozen=True):
    cancelled: list[str]
    wanted: list[str]
    """Another submission still wants these."""
    ended: list[str]
