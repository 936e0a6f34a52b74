"""A release as its farm remembers it: enough to publish it again with no checkout."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace
from redis.exceptions import LockError

from clfarm.binaries.release.lock_file import LockFile, PublicKey, ReleaseId
from clfarm.errors import DamagedError
from clfarm.records import FingerprintId, Id, Record, Sha256
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.releases.recipe import Recipe

_TURN_SECONDS = 60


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


def keep(farm: Farm, record: ReleaseRecord) -> None:
    name = f"releases/{record.id}.json"
    with _turn(farm, record.id):
        with contextlib.suppress(DamagedError):
            if earlier := farm.store.record(ReleaseRecord, name):
                record = record.over(earlier)
        farm.store.bucket.put(name, record.encode())


@contextlib.contextmanager
def _turn(farm: Farm, release_id: str) -> Iterator[None]:
    """S3 has no conditional write to rely on, so publishers take turns in Redis."""
    turn = farm.redis.lock(key("publishing", release_id), timeout=_TURN_SECONDS, sleep=0.05)
    with farm.redis.reaching():
        turn.acquire()
    try:
        yield
    finally:
        with farm.redis.reaching(), contextlib.suppress(LockError):
            turn.release()
