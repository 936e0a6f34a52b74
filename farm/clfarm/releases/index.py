"""What a release has for one fingerprint, and the listing of the fingerprints that it has."""

from __future__ import annotations

from typing import Annotated

import msgspec

from clfarm.fingerprint import Fingerprint
from clfarm.records import Sha256
from clfarm.releases.lock import Lock
from clfarm.releases.packed import Packed
from clfarm.releases.signed import Document, untrusted, verified
from clfarm.runtime.folder import Label


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    program: Sha256
    label: Label
    file: Packed | None = None
    """The code and then the extras; None for an expected failure."""
    extras_size: Annotated[int, msgspec.Meta(ge=0)] = 0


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
