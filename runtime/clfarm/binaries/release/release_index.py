"""What a release has for one fingerprint, and the listing of the fingerprints that it has."""

from collections.abc import Sequence
from typing import Annotated, Self

import msgspec

from clfarm.binaries.binary import Label, Macros, still_unfinished
from clfarm.binaries.family_folder import FORMAT as FAMILY_FORMAT
from clfarm.binaries.kernel_interface import Interface
from clfarm.binaries.release.lock_file import LockFile
from clfarm.binaries.release.packed import Packed
from clfarm.binaries.release.signed import SignedDocument, untrusted, verified
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.summary import Summary
from clfarm.records import Sha256

MOST_DOCUMENT_BYTES = 64 * 2**20
"""No client reads a longer one."""


class IndexEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """A label, spelled out so that the two formats can change apart, and its file."""

    program: Sha256
    name: str
    kernel: str = msgspec.field(name="family")
    options: Sequence[str]
    sources: Sequence[str]
    seconds: float
    sha256: Sha256
    unfinished: str | None = None
    log: str = ""
    file: Packed | None = None
    """The code and then the extras; None for an expected failure."""
    extras_size: Annotated[int, msgspec.Meta(ge=0)] = 0
    finishing: int = 1
    launches: Sequence[str] | None = None
    finishing_refused: bool = False
    interface: Interface = ()
    lines: str = ""
    macros: Macros | None = None
    manifest: str = ""

    @classmethod
    def of(
        cls, program_id: str, label: Label, file: Packed | None = None, extras_size: int = 0
    ) -> Self:
        return cls(
            *(program_id, label.name, *label.summary[:3], label.seconds, label.sha256),
            *(label.unfinished, label.log, file, extras_size),
            *(label.finishing, label.launches, label.finishing_refused),
            *(label.interface, label.summary.lines, label.macros),
        )

    @property
    def label(self) -> Label:
        summary = Summary(self.kernel, self.options, self.sources, self.lines)
        unfinished, failed = still_unfinished(self.unfinished), self.file is None
        return Label(
            *(self.name, summary, self.seconds, self.sha256, unfinished, failed, self.log),
            *(self.finishing, self.launches, self.finishing_refused, self.interface, self.macros),
        )


class FamilyEntry(msgspec.Struct, frozen=True):
    name: str
    self_test: Packed
    format: int = FAMILY_FORMAT


class ReleaseIndex(SignedDocument, frozen=True):
    fingerprint: Fingerprint
    entries: tuple[IndexEntry, ...]
    lacking: dict[Sha256, str]
    """The programs of an incomplete release that have no entry, each with the reason."""
    family: FamilyEntry | None = None
    """Which other devices these binaries may serve."""


class Listing(SignedDocument, frozen=True):
    fingerprints: tuple[Fingerprint, ...]


class FamilyListing(SignedDocument, frozen=True):
    """Apart from `Listing`, which the first release would install from and write again."""

    families: tuple[tuple[str, Fingerprint], ...]


class SourcesIndex(SignedDocument, frozen=True):
    file: Packed


def index_stem(fingerprint: Fingerprint) -> str:
    """The first release lists any index that has a bare fingerprint as its name."""
    return f"family-{fingerprint.id}" if fingerprint.is_family else fingerprint.id


def read_index(data: bytes, lock: LockFile, fingerprint_id: str, where: str) -> ReleaseIndex:
    index = verified(ReleaseIndex, data, lock, where)
    if index.fingerprint.id != fingerprint_id:
        raise untrusted(
            f"{where} is the index of another fingerprint, {index.fingerprint.id[:8]}"
            f" ({index.fingerprint.device})"
        )
    if unknown := {*index.lacking, *(e.program for e in index.entries)} - lock.programs.keys():
        raise untrusted(f"{where} has program {min(unknown)[:12]}, which the lock does not name")
    return index
