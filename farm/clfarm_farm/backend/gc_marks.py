"""Reading many builds' marks, with few requests to S3."""

import hashlib
from collections.abc import Collection, Iterable
from functools import partial

from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.backend.stored_objects import Stored, read_build
from clfarm_farm.builds.build import Build


class Marks:
    """A mark is not fetched if its ETag shows it to be the record that the index has.

    Where an ETag is no MD5, as in some encrypted buckets, every mark is fetched.
    """

    def __init__(self, farm: Farm, listed: Iterable[Stored]) -> None:
        etags = {stored.name: stored.etag for stored in listed if stored.kind == "builds"}
        self._store = farm.store
        self._known = {
            build.id: build
            for build in farm.index.everything()
            if etags.get(build.id) == hashlib.md5(build.encode(), usedforsecurity=False).hexdigest()
        }

    def read(self, build_ids: Collection[str]) -> dict[str, Build]:
        """By id, without those that are gone or damaged."""
        unknown = [build_id for build_id in build_ids if build_id not in self._known]
        fetched = in_parallel(partial(read_build, self._store), unknown)
        return {build.id: build for build in (*map(self._known.get, build_ids), *fetched) if build}
