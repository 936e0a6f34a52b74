"""Writing a release: files first, then the index that names them, then the listing.

So a reader never finds a name without its file, and no step needs a conditional write.
"""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.release.lock_file import LockFile
from clfarm.binaries.release.packed import Packed, pack
from clfarm.binaries.release.release_index import (
    MOST_DOCUMENT_BYTES,
    FamilyEntry,
    FamilyListing,
    IndexEntry,
    Listing,
    ReleaseIndex,
    SourcesIndex,
    index_stem,
    read_index,
)
from clfarm.binaries.release.signed import Envelope
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError, InputError
from clfarm.records import decode
from clfarm_farm.releases.destination import Destination
from clfarm_farm.releases.signing_key import SigningKey
from clfarm_farm.releases.sources import Sources


@dataclass(frozen=True)
class Writer:
    destination: Destination
    lock: LockFile
    key: SigningKey

    def check_owner(self) -> None:
        """Signing a release anew with another key would break every lock that has shipped."""
        for stem in self.stems():
            data = self.destination.get(self.lock.document(stem)) or b""
            with contextlib.suppress(DamagedError):
                if (owner := decode(Envelope, data).public_key) != self.key.public:
                    raise InputError(
                        f"this release is in {self.destination.url} already, signed with key"
                        f" {owner[:12]}, but {self.key.origin} holds key {self.key.public[:12]}",
                        "use that key, or publish to another place",
                    )

    def stems(self) -> list[str]:
        """Those of the indexes that are there."""
        names = self.destination.names(self.lock.release)
        return sorted(n[:-5] for n in names if re.fullmatch(r"(family-)?[0-9a-f]{32}\.json", n))

    def index(self, stem: str) -> ReleaseIndex | None:
        """What is published already. A damaged index counts as none, and so gets replaced."""
        name = self.lock.document(stem)
        with contextlib.suppress(DamagedError):
            return read_index(self.destination.get(name) or b"", self.lock, stem[-32:], name)
        return None

    def put_binary(self, program_id: str, label: Label, binary: Binary) -> IndexEntry:
        file = self._put_packed(binary.code + binary.extras)
        return IndexEntry.of(program_id, label, file, len(binary.extras))

    def put_self_test(self, family: str, code: bytes) -> FamilyEntry:
        return FamilyEntry(family, self._put_packed(code))

    def put_index(
        self,
        fingerprint: Fingerprint,
        entries: Sequence[IndexEntry],
        lacking: Mapping[str, str],
        family: FamilyEntry | None = None,
    ) -> ReleaseIndex:
        ordered = tuple(sorted(entries, key=lambda entry: (entry.name, entry.program)))
        index = ReleaseIndex(self.lock.release, fingerprint, ordered, dict(lacking), family)
        if len(signed := self.key.sign(index)) > MOST_DOCUMENT_BYTES:
            index = replace(index, entries=tuple(replace(one, manifest="") for one in ordered))
            signed = self.key.sign(index)
        self._put(self.lock.document(index_stem(fingerprint)), signed)
        return index

    def put_sources(self, sources: Sources) -> None:
        index = SourcesIndex(self.lock.release, self._put_packed(sources.encode()))
        self._put(self.lock.document("sources"), self.key.sign(index))

    def put_listing(self) -> list[ReleaseIndex]:
        """List whatever indexes are there, another publisher's too, and return them.

        Whoever writes last looks once more afterwards, so no index stays unlisted.
        """
        stems, release = self.stems(), self.lock.release
        while True:
            indexes = list(filter(None, map(self.index, stems)))
            real = tuple(one.fingerprint for one in indexes if not one.fingerprint.is_family)
            self._put(self.lock.document("fingerprints"), self.key.sign(Listing(release, real)))
            if claims := tuple((one.family.name, one.fingerprint) for one in indexes if one.family):
                listing = FamilyListing(release, claims)
                self._put(self.lock.document("families"), self.key.sign(listing))
            listed, stems = stems, self.stems()
            if stems == listed:
                return indexes

    def _put_packed(self, body: bytes) -> Packed:
        file, data = pack(body)
        self._put(file.name, data)
        return file

    def _put(self, name: str, data: bytes) -> None:
        """An unchanged file is left alone, for mirrors and caches; a damaged one is repaired."""
        if self.destination.get(name) != data:
            self.destination.put(name, data)
