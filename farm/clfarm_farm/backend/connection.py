"""A farm, with its parts. Each is connected on first use, as boto3 is slow to load."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import TYPE_CHECKING

from clfarm.binaries.binary import Binary
from clfarm.errors import DamagedError
from clfarm.records import Blob
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.database import Database
from clfarm_farm.backend.fleet import Fleet
from clfarm_farm.backend.gc_pins import GcPins
from clfarm_farm.backend.index import Index
from clfarm_farm.backend.jobs import Jobs
from clfarm_farm.backend.redis_lock import RedisLock
from clfarm_farm.builds.build import Build

if TYPE_CHECKING:
    from clfarm_farm.backend.store import Store


class Farm:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._store: Store | None = None
        self._opening = threading.Lock()

    @cached_property
    def redis(self) -> Database:
        database = Database.open(self.address.redis_url)
        database.check()
        return database

    @property
    def store(self) -> Store:
        with self._opening:
            if self._store is None:
                from clfarm_farm.backend.bucket import Bucket
                from clfarm_farm.backend.store import Store

                self._store = Store(Bucket(self.address.s3_url, self.address.aws))
            return self._store

    @property
    def index(self) -> Index:
        return Index(self.redis)

    @property
    def jobs(self) -> Jobs:
        return Jobs(self.redis)

    @property
    def fleet(self) -> Fleet:
        return Fleet(self.redis)

    def now(self) -> float:
        """By Redis's clock, the only one that counts."""
        return self.redis.now()

    def pins(self) -> GcPins:
        return GcPins(self.redis)

    def release_lock(self, release_id: str) -> RedisLock:
        """For changing a release's record, as S3 has no conditional write to rely on."""
        return RedisLock(self.redis, "publishing", release_id, seconds=60)

    def read(self, build: Build, blob: Blob) -> bytes:
        """One of a build's blobs, checked. Damage drops the build from the index."""
        try:
            return self.store.blob(blob)
        except DamagedError:
            self.index.drop_damaged(build, blob)
            raise

    def binary(self, build: Build) -> Binary:
        if build.binary is None:
            raise DamagedError(f"build {build.id} has no binary, as its status is {build.status}")
        extras = self.read(build, build.extras) if build.extras else b""
        return Binary(self.read(build, build.binary), extras)
