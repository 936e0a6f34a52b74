"""A published release, as one who installs sees it. All that comes out of it has been checked."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from clfarm.binaries.binary import Binary
from clfarm.binaries.release.lock_file import LockFile
from clfarm.binaries.release.origin import AbsentError, open_origin
from clfarm.binaries.release.packed import Packed
from clfarm.binaries.release.release_index import (
    IndexEntry,
    Listing,
    ReleaseIndex,
    index_name,
    listing_name,
    read_index,
)
from clfarm.binaries.release.signed import untrusted, verified
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DownloadError
from clfarm.records import decode

if TYPE_CHECKING:
    from clfarm_farm.builds.request import Requests

_MOST_DOCUMENT_BYTES = 64 * 2**20


class Release:
    def __init__(self, lock_file: Path, mirror: str | None = None) -> None:
        self.lock = LockFile.read(lock_file)
        self._origin = open_origin(mirror or self.lock.url, Path() if mirror else lock_file.parent)
        self._indexes: dict[str, ReleaseIndex | None] = {}

    def close(self) -> None:
        self._origin.close()

    @property
    def parallel(self) -> int:
        return self._origin.parallel

    @cached_property
    def fingerprints(self) -> list[Fingerprint]:
        """From the listing, which an install that finds its index never asks for."""
        name = listing_name(self.lock)
        try:
            data = self._document(name)
        except AbsentError as error:
            raise DownloadError(
                f"the release is not there: {error.cause}",
                "check that it is published and public, or name a copy with --from",
            ) from error
        return list(verified(Listing, data, self.lock, self._origin.where(name)).fingerprints)

    def index(self, fingerprint: Fingerprint) -> ReleaseIndex | None:
        """None if the release has nothing for this fingerprint."""
        if fingerprint.id not in self._indexes:
            try:
                self._indexes[fingerprint.id] = self._index(fingerprint.id)
            except AbsentError:
                self._indexes[fingerprint.id] = self._listed_index(fingerprint)
        return self._indexes[fingerprint.id]

    def binary(self, entry: IndexEntry) -> Binary:
        body = self._unpacked(entry.file) if entry.file else b""
        split = len(body) - entry.extras_size
        if split <= 0:
            raise untrusted("the index leaves no room for code in its file")
        return Binary(body[:split], body[split:], entry.unfinished)

    def sources(self) -> Requests | None:
        """None if it was published without them."""
        from clfarm_farm.releases.sources import Sources, SourcesIndex, sources_name

        name = sources_name(self.lock)
        try:
            data = self._document(name)
        except AbsentError:
            return None
        file = verified(SourcesIndex, data, self.lock, self._origin.where(name)).file
        return decode(Sources, self._unpacked(file), self._origin.where(file.name)).requests()

    def _listed_index(self, fingerprint: Fingerprint) -> ReleaseIndex | None:
        if fingerprint not in self.fingerprints:
            return None
        # It may have been published between our two requests.
        try:
            return self._index(fingerprint.id)
        except AbsentError as error:
            raise untrusted(f"the release lists this device, but {error.cause}") from error

    def _index(self, fingerprint_id: str) -> ReleaseIndex:
        name = index_name(self.lock, fingerprint_id)
        return read_index(self._document(name), self.lock, fingerprint_id, self._origin.where(name))

    def _document(self, name: str) -> bytes:
        return self._origin.get(name, _MOST_DOCUMENT_BYTES)

    def _unpacked(self, file: Packed) -> bytes:
        try:
            data = self._origin.get(file.name, file.size + 1)
        except AbsentError as error:
            raise untrusted(error.cause) from error
        return file.unpack(data, self._origin.where(file.name))
