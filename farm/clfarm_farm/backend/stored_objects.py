"""What the bucket holds, by kind. A key of any other shape is not ours to touch."""

import re
from typing import NamedTuple

from clfarm.errors import DamagedError
from clfarm_farm.backend.store import Store
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.ids import ID_PATTERN

_HASH, _ID = "([0-9a-f]{64})", f"({ID_PATTERN})"
_SHAPES = {
    "submissions": rf"{_ID}\.json",
    "builds": rf"{_ID}\.json",
    "attempts": rf"{_ID}/[0-9a-f]+\.json",
    "programs": rf"{_HASH}\.json",
    "sources": _HASH,
    "blobs": _HASH,
    "devices": r"([0-9a-f]{32})\.json",
    "schedules": r"([^/]+)\.json",
    "tokens": r"([^/]+)\.json",
    "releases": r"([^/]+)\.json",
    "nightly": r"([^/]+/[^/]+)\.json",
}


class Stored(NamedTuple):
    kind: str
    name: str
    """The id or hash in its key; for an attempt, its build's."""
    key: str
    size: int
    modified: float
    etag: str


def list_kind(store: Store, kind: str) -> list[Stored]:
    shape = re.compile(f"{kind}/{_SHAPES[kind]}")
    return [
        Stored(kind, match[1], *listed)
        for listed in store.bucket.list(f"{kind}/")
        if (match := shape.fullmatch(listed.key))
    ]


def read_build(store: Store, build_id: str, key: str = "") -> Build | None:
    """A build's mark, or the attempt at `key`. None if it is gone, damaged or another build's."""
    try:
        build = store.record(Build, key) if key else store.build(build_id)
    except DamagedError:
        return None
    return build if build and build.id == build_id and not build.pending else None
