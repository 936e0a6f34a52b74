"""What a release has for one fingerprint, and the listing of the fingerprints that it has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import msgspec

from clfarm.fingerprint import Fingerprint
from clfarm.programs.outline import Outline
from clfarm.records import Sha256
from clfarm.releases.lock import Lock
from clfarm.releases.packed import Packed
from clfarm.releases.signed import Document, untrusted, verified
from clfarm.runtime.folder import Label


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """A label, spelled out so that the two formats can change apart, and its file."""

    program: Sha256
    name: str
    family: str
    options: Sequence[str]
    sources: Sequence[str]
    seconds: float
    sha256: Sha256
    unfinished: str | None = None
    log: str = ""
    file: Packed | None = None
    """The code and then the extras; None for an expected failure."""
    extras_size: Annotated[int, msgspec.Meta(ge=0)] = 0

    @classmethod
    def of(
        cls, program_id: str, label: Label, file: Packed | None = None, extras_size: int = 0
    ) -> Entry:
        return cls(
            *(program_id, label.name, *label.outline, label.seconds, label.sha256),
            *(label.unfinished, label.log, file, extras_size),
        )

    @property
    def label(self) -> Label:
        outline, failed = Outline(self.family, self.options, self.sources), self.file is None
        return Label(
            self.name, outline, self.seconds, self.sha256, self.unfinished, failed, self.log
        )


class ReleaseIndex(Document, frozen=True):
    fingerprint: Fingerprint
    entries: tuple[Entry, ...]
    lacking: dict[Sha256, str]
    """The programs of an incomplete release that have no entry, each with the reason."""


class Listing(Document, frozen=True):
    fingerprints: tuple[Fingerprint, ...]


def index_name(lock: Lock, fingerprint_id: str) -> str:
    return f"{lock.release}/{fingerprint_id}.json"


def listing_name(lock: Lock) -> str:
    return f"{lock.release}/fingerprints.json"


def read_index(data: bytes, lock: Lock, fingerprint_id: str, where: str) -> ReleaseIndex:
    index = verified(ReleaseIndex, data, lock, where)
    if index.fingerprint.id != fingerprint_id:
        raise untrusted(
            f"{where} is the index of another fingerprint, {index.fingerprint.id[:8]}"
            f" ({index.fingerprint.device})"
        )
    if unknown := {*index.lacking, *(e.program for e in index.entries)} - lock.programs.keys():
        raise untrusted(f"{where} has program {min(unknown)[:12]}, which the lock does not name")
    return index
