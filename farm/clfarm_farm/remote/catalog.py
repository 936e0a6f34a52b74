"""A server as the `Catalog` that an install reads."""

import msgspec
from msgspec.structs import replace

from clfarm.binaries.binary import Binary
from clfarm.binaries.server.address import ServerAddress
from clfarm.errors import AbsentError
from clfarm.records import Blob
from clfarm_farm.releases.catalog import CatalogEntry, CatalogQuery, CatalogTarget
from clfarm_farm.remote.retrying_connection import RetryingConnection

MOST_PROGRAMS = 500
"""In one query."""


class TargetList(msgspec.Struct, frozen=True):
    targets: list[CatalogTarget]


class EntryList(msgspec.Struct, frozen=True):
    entries: list[CatalogEntry]
    """In the order of the query's programs."""


class RemoteCatalog:
    def __init__(self, address: ServerAddress) -> None:
        self._connection = RetryingConnection(address)

    def targets(self) -> list[CatalogTarget]:
        return self._connection.ask("/targets", TargetList).targets

    def find(self, query: CatalogQuery) -> list[CatalogEntry]:
        entries = []
        for start in range(0, len(query.programs), MOST_PROGRAMS):
            part = replace(query, programs=query.programs[start : start + MOST_PROGRAMS])
            entries += self._connection.ask("/offers", EntryList, part).entries
        return entries

    def binary(self, program_id: str, entry: CatalogEntry) -> Binary:
        def read(blob: Blob | None) -> bytes:
            place = f"/binaries/{entry.built_for}/{program_id}"
            return self._connection.fetch(f"{place}/{blob.sha256}") if blob else b""

        assert entry.offer, "only what is offered is fetched"
        return Binary(read(entry.offer.code), read(entry.offer.extras))

    def self_test(self, fingerprint_id: str) -> bytes | None:
        try:
            return self._connection.fetch(f"/self-tests/{fingerprint_id}")
        except AbsentError:
            return None

    def close(self) -> None:
        self._connection.close()
