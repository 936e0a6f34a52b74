"""A published release, as one who installs sees it. All that comes out of it has been checked."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from clfarm.binaries.binary import Binary
from clfarm.binaries.binary_source import Claim, Item, Offer, UnavailableError, no_match
from clfarm.binaries.family_folder import FORMAT as FAMILY_FORMAT
from clfarm.binaries.release.lock_file import LockFile
from clfarm.binaries.release.origin import open_origin
from clfarm.binaries.release.packed import Packed
from clfarm.binaries.release.release_index import (
    MOST_DOCUMENT_BYTES,
    FamilyListing,
    IndexEntry,
    Listing,
    ReleaseIndex,
    SourcesIndex,
    index_stem,
    read_index,
)
from clfarm.binaries.release.signed import untrusted, verified
from clfarm.deadline import Deadline
from clfarm.devices.family import Family, rules_of
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import AbsentError, DamagedError, DownloadError


class Release:
    """A `FamilySource`."""

    def __init__(
        self,
        lock_file: Path,
        mirror: str | None = None,
        *,
        deadline: Callable[[], Deadline] | None = None,
        retry: bool = True,
    ) -> None:
        """`deadline` gives the limit for each file that is read."""
        self.lock, self._deadline = LockFile.read(lock_file), deadline
        base = Path() if mirror else lock_file.parent
        self._origin = open_origin(mirror or self.lock.url, base, retry=retry)
        self._indexes: dict[str, ReleaseIndex] = {}

    def close(self) -> None:
        self._origin.close()

    @property
    def parallel(self) -> int:
        return self._origin.parallel

    @cached_property
    def fingerprints(self) -> list[Fingerprint]:
        """From the listing, which an install that finds its index never asks for."""
        name = self.lock.document("fingerprints")
        try:
            data = self._document(name)
        except AbsentError as error:
            raise DownloadError(
                f"the release is not there: {error.cause}",
                "check that it is published and public, or name a mirror (--from)",
            ) from error
        return list(verified(Listing, data, self.lock, self._origin.where(name)).fingerprints)

    def has_index(self, fingerprint: Fingerprint) -> bool:
        """Asked after `items`."""
        return fingerprint.id in self._indexes

    def families(self, asking: Fingerprint | None = None) -> list[Family]:
        """What a device's own index lacks has failed on it, so no family stands in for that."""
        if asking and self.has_index(asking):
            return []
        name = self.lock.document("families")
        try:
            listing = verified(
                FamilyListing, self._document(name), self.lock, self._origin.where(name)
            )
        except AbsentError:
            return []
        return [Family(*pair) for pair in listing.families if rules_of(pair[1])]

    def claim(self, fingerprint: Fingerprint) -> Claim | None:
        entry = self._indexes[fingerprint.id].family if fingerprint.id in self._indexes else None
        if not entry or entry.format != FAMILY_FORMAT or not rules_of(fingerprint):
            return None
        return Claim(Family(entry.name, fingerprint), partial(self._file, entry.self_test))

    def items(self, fingerprint: Fingerprint, asking: Fingerprint | None = None) -> list[Item]:
        names = self.lock.programs
        try:
            index: ReleaseIndex | None = self._index(fingerprint)
        except AbsentError:
            index = self._listed_index(fingerprint)
        if index is None:
            reason = no_match(fingerprint, self.fingerprints)
            return [Item.lacking(name, program_id, reason) for program_id, name in names.items()]
        lacking = (
            Item.lacking(names[program_id], program_id, f"the release lacks it, as {reason}")
            for program_id, reason in index.lacking.items()
        )
        return [*map(self._item, index.entries), *lacking]

    def sources(self) -> bytes | None:
        """The stored programs, for the farm's package to read; None if it has none."""
        name = self.lock.document("sources")
        try:
            data = self._document(name)
        except AbsentError:
            return None
        return self._unpacked(
            verified(SourcesIndex, data, self.lock, self._origin.where(name)).file
        )

    def _item(self, entry: IndexEntry) -> Item:
        offer = partial(Offer, entry.label, partial(self._binary, entry), manifest=entry.manifest)
        return Item(entry.name, entry.program, offer, entry.file.unpacked_size if entry.file else 0)

    def _binary(self, entry: IndexEntry) -> Binary:
        body = self._file(entry.file) if entry.file else b""
        if (split := len(body) - entry.extras_size) <= 0:
            error = untrusted("the sizes in the index do not fit the binary's file")
            raise UnavailableError(str(error), fault=True)
        return Binary(body[:split], body[split:])

    def _file(self, file: Packed) -> bytes:
        try:
            return self._unpacked(file)
        except DamagedError as error:
            raise UnavailableError(str(error), fault=True) from error

    def _listed_index(self, fingerprint: Fingerprint) -> ReleaseIndex | None:
        if fingerprint not in self.fingerprints:
            return None
        # It may have been published between our two requests.
        try:
            return self._index(fingerprint)
        except AbsentError as error:
            raise untrusted(f"the release lists this device, but {error.cause}") from error

    def _index(self, fingerprint: Fingerprint) -> ReleaseIndex:
        name = self.lock.document(index_stem(fingerprint))
        index = read_index(
            self._document(name), self.lock, fingerprint.id, self._origin.where(name)
        )
        self._indexes[fingerprint.id] = index
        return index

    def _document(self, name: str) -> bytes:
        return self._get(name, MOST_DOCUMENT_BYTES)

    def _get(self, name: str, most: int) -> bytes:
        if not self._deadline:
            return self._origin.get(name, most)
        deadline = self._deadline()
        try:
            return deadline.run(partial(self._origin.get, name, most, deadline.progress))
        except TimeoutError:
            raise DownloadError(
                f"{self._origin.where(name)} did not come within {deadline.seconds:g} s",
                "try again later",
            ) from None

    def _unpacked(self, file: Packed) -> bytes:
        try:
            data = self._get(file.name, file.size + 1)
        except AbsentError as error:
            raise untrusted(error.cause) from error
        return file.unpack(data, self._origin.where(file.name))
