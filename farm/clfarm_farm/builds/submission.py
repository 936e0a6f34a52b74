"""A submission: the builds that one `clfarm submit` asked for."""

from typing import NamedTuple, Self

import msgspec

from clfarm.programs.sizes import Sizes
from clfarm.records import FingerprintId, Id, Record, Sha256
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request, Terms
from clfarm_farm.builds.trial import Trial


class Submitter(NamedTuple):
    """A token that submits."""

    name: str
    most_jobs: int
    """How many it may have queued or running."""


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One request, and the build that answers it."""

    name: str
    program_id: Sha256
    fingerprint: FingerprintId
    build: Id
    cached: bool
    paths: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    sizes: Sizes = Sizes()
    trials: tuple[Trial, ...] = ()
    expect_failure: bool = False
    may_fail: bool = False
    version: int = 1
    """The program's."""

    @classmethod
    def of(cls, request: Request, device: Device, build_id: str, *, cached: bool = False) -> Self:
        snapshot = request.snapshot
        return cls(
            *(request.name, snapshot.id, device.fingerprint.id, build_id, cached, snapshot.paths),
            *(snapshot.program.options, request.sizes, request.trials),
            *(request.expect_failure, request.may_fail, snapshot.program.version),
        )


class Submission(Record, frozen=True):
    id: Id
    created: float
    project: str
    terms: Terms
    devices: dict[FingerprintId, Device]
    entries: tuple[Entry, ...]
    notes: tuple[str, ...] = ()
    """Warnings about the programs themselves."""
    submitter: str = ""
    """The token's name; empty for someone with the farm's credentials."""
