"""A release as the source of one program at a time."""

import os
import time
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from pathlib import Path

from clfarm.binaries.binary_source import Item, UnavailableError
from clfarm.binaries.fetch.remote import Candidate
from clfarm.binaries.fetch.wanted import WantedBinary
from clfarm.binaries.release.reader import Release
from clfarm.deadline import Deadline
from clfarm.devices.family import candidates
from clfarm.devices.fingerprint import Fingerprint

# A long-running process reads the indexes again after this, as the release may be extended.
_FRESH_SECONDS = 60


class ReleaseRemote:
    def __init__(self, lock_file: Path, patience: float) -> None:
        deadline = partial(Deadline, patience, renewable=True)
        self._release = Release(lock_file, deadline=deadline, retry=False)
        self._items: dict[str, dict[str, Item]] = {}
        self._families = cache(self._release.families)

    def candidates(self, wanted: WantedBinary) -> Iterator[Candidate]:
        here = wanted.here
        yield Candidate(here, self._item(here, wanted))
        if wanted.known_family() == "" or self._release.has_index(here):
            return
        if candidates(self._families(), here, None):
            for family in candidates(self._families(), here, wanted.family()):
                item = self._item(family.built_for, wanted)
                if claim := self._release.claim(family.built_for):
                    yield Candidate(family.built_for, item, claim)

    def _item(self, fingerprint: Fingerprint, wanted: WantedBinary) -> Item:
        if fingerprint.id not in self._items:
            listed = self._release.items(fingerprint)
            self._items[fingerprint.id] = {item.program_id: item for item in listed}
        if item := self._items[fingerprint.id].get(wanted.snapshot.id):
            return item
        raise UnavailableError("it has this program only for other devices")


def release_remote(lock_file: Path, release_id: str, patience: float) -> ReleaseRemote:
    return _remote(lock_file, patience, release_id, os.getpid(), time.monotonic() // _FRESH_SECONDS)


@lru_cache(8)
def _remote(lock_file: Path, patience: float, *valid_for: object) -> ReleaseRemote:
    return ReleaseRemote(lock_file, patience)
