"""The devices that asked a server for binaries which no worker can build."""

import contextlib
from typing import NamedTuple

from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError, NewerFormatError
from clfarm.records import Record, decode
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key

MOST_DEVICES = 500
REMEMBERED_SECONDS = 30 * 86400


class _Asker(Record, frozen=True):
    fingerprint: Fingerprint
    family: str | None
    token: str


class UnservedDevice(NamedTuple):
    fingerprint: Fingerprint
    family: str | None
    """As in its latest `LookupQuery`."""
    token: str
    """The name of the one that it last asked with."""
    lookups: int
    last: float


def note_unserved(
    farm: Farm, fingerprint: Fingerprint, family: str | None, token: str, lookups: int = 1
) -> None:
    record = _Asker(fingerprint, family, token).encode()
    limits = (MOST_DEVICES, REMEMBERED_SECONDS * 1000)
    farm.redis.script("unserved", fingerprint.id, record, *limits, lookups)


def unserved_devices(farm: Farm) -> list[UnservedDevice]:
    """Those that asked most come first. The farm may have gained a worker for some since."""
    since = (farm.now() - REMEMBERED_SECONDS) * 1000
    pipeline = farm.redis.pipeline()
    pipeline.zrangebyscore(key("unserved"), since, "+inf", withscores=True)
    pipeline.hgetall(key("unserved", "records"))
    pipeline.hgetall(key("unserved", "counts"))
    times, records, counts = farm.redis.gather(pipeline)
    found = []
    for name, last in times:
        with contextlib.suppress(DamagedError, NewerFormatError, KeyError):
            one = decode(_Asker, records[name])
            asked = (int(counts[name]), last / 1000)
            found.append(UnservedDevice(one.fingerprint, one.family, one.token, *asked))
    return sorted(found, key=lambda one: -one.lookups)
