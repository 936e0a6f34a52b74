"""A release as its farm remembers it: enough to publish it again with no checkout."""

from __future__ import annotations

import contextlib

import msgspec
from msgspec.structs import replace

from clfarm.binaries.release.lock_file import LockFile, PublicKey, ReleaseId
from clfarm.errors import DamagedError, InputError
from clfarm.records import FingerprintId, Id, Record, Sha256
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.releases.recipe import Recipe


class Place(msgspec.Struct, frozen=True):
    """One of the places that a release was published to."""

    to: str
    url: str
    public_key: PublicKey
    fingerprints: tuple[FingerprintId, ...] = ()


class ReleaseRecord(Record, frozen=True):
    id: ReleaseId
    project: str
    published: float
    """When `clfarm publish` last wrote it. Extending it does not count."""
    places: tuple[Place, ...]
    recipe: Recipe
    programs: tuple[Sha256, ...]
    builds: tuple[Id, ...] = ()

    def covers(self, fingerprint_id: str) -> bool:
        """Whether each of its places has every binary for this fingerprint."""
        return all(fingerprint_id in place.fingerprints for place in self.places)

    def lock(self, place: Place) -> LockFile:
        return LockFile(self.id, place.url, place.public_key, self.recipe.programs)

    def over(self, earlier: ReleaseRecord) -> ReleaseRecord:
        """This record, with the places, fingerprints and builds that only the other knows."""
        places = {place.to: place for place in earlier.places}
        for place in self.places:
            known = {*place.fingerprints, *places.get(place.to, place).fingerprints}
            places[place.to] = replace(place, fingerprints=tuple(sorted(known)))
        return replace(
            max(self, earlier, key=lambda record: record.published),
            places=tuple(places.values()),
            builds=tuple(sorted({*earlier.builds, *self.builds})),
        )


def keep(farm: Farm, record: ReleaseRecord, *, extending: bool = False) -> None:
    """Extending does not bring back a release that was removed meanwhile."""
    with farm.release_lock(record.id):
        with contextlib.suppress(DamagedError):
            if earlier := farm.store.release(ReleaseRecord, record.id):
                record = record.over(earlier)
            elif extending:
                return
        farm.store.put_release(record.id, record)


def kept_releases(farm: Farm, project: str | None = None) -> list[ReleaseRecord]:
    """Those of one project or of all, newest first. A damaged record is left out."""

    def read(release_id: str) -> ReleaseRecord | None:
        with contextlib.suppress(DamagedError):
            return farm.store.release(ReleaseRecord, release_id)
        return None

    found = filter(None, in_parallel(read, farm.store.release_ids()))
    records = [record for record in found if project in (None, record.project)]
    return sorted(records, key=lambda record: -record.published)


def remove(farm: Farm, start: str) -> str:
    """Forget the one release whose id begins so, and return its id. Its files stay."""
    matching = [
        name for name in farm.store.release_ids() if start and name.startswith(start.lower())
    ]
    if len(matching) != 1:
        raise InputError(
            f"{len(matching)} releases begin with {start!r}", "copy an id from clfarm release list"
        )
    with farm.release_lock(matching[0]):
        farm.store.delete_release(matching[0])
    return matching[0]
