"""The farm's tokens: recorded in S3, and mirrored in Redis, where servers look."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import msgspec

from clfarm.binaries.server.token import Scope, Token
from clfarm.errors import DamagedError, InputError
from clfarm.records import Record, Sha256, decode
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.backend.redis_lock import RedisLock

DEFAULT_RATE = 2000
DEFAULT_JOBS = 10_000
BURST_SECONDS = 10
_MIRROR = key("tokens")


class TokenRecord(Record, frozen=True):
    name: str
    digest: Sha256
    scope: Scope
    signing_key: Sha256
    """Each token has its own, so revoking a token also retires the key that it trusts."""
    created: float
    expires: float | None
    rate: Annotated[int, msgspec.Meta(ge=1)]
    """Requests a second."""
    jobs: int
    """How many it may have queued or running."""

    def expired(self, now: float) -> bool:
        return self.expires is not None and now >= self.expires


class Admission(NamedTuple):
    token: TokenRecord
    now: float
    wait: float
    """Above 0 if the token is over its rate: the seconds until it may ask again."""


def check_token_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.@-]{0,63}", name, re.ASCII):
        raise InputError(
            f"{name!r} is not a name for a token",
            "use up to 64 letters, digits and . _ @ -, with a letter or digit first",
        )
    return name


class Tokens:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm

    def create(self, name: str, scope: Scope, lasts: float | None, rate: int, jobs: int) -> Token:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        private, farm = Ed25519PrivateKey.generate(), self._farm
        token = Token.of(scope, os.urandom(20), private.public_key().public_bytes_raw())
        with self._lock():
            if farm.store.bucket.size(_place(name)) is not None:
                raise InputError(f"token {name} exists", "revoke it first, or choose another name")
            now, signing_key = farm.now(), private.private_bytes_raw().hex()
            expires = None if lasts is None else now + lasts
            record = TokenRecord(name, token.digest, scope, signing_key, now, expires, rate, jobs)
            farm.store.bucket.put(_place(name), record.encode())
            farm.redis.call("HSET", _MIRROR, token.digest, record.encode())
        return token

    def all(self) -> list[TokenRecord]:
        """Those that servers know."""
        records = self._farm.redis.call("HVALS", _MIRROR)
        return sorted((decode(TokenRecord, one) for one in records), key=lambda one: one.name)

    def revoke(self, name: str) -> None:
        """Redis comes first, so that the token stops working even while S3 is away."""
        bucket, place = self._farm.store.bucket, _place(name)
        with self._lock():
            if mirrored := [one.digest for one in self.all() if one.name == name]:
                self._farm.redis.call("HDEL", _MIRROR, *mirrored)
            elif bucket.size(place) is None:
                raise InputError(f"there is no token {name}", "see clfarm token list")
            bucket.delete(place)

    def restore(self, on_damaged: Callable[[str], None]) -> int:
        """Make the mirror equal to the bucket. A Redis from a backup may know revoked tokens."""
        from clfarm_farm.backend.stored_objects import list_kind

        store, records = self._farm.store, {}
        with self._lock():
            for stored in list_kind(store, "tokens"):
                try:
                    if record := store.record(TokenRecord, stored.key):
                        records[record.digest] = record.encode().decode()
                except DamagedError:
                    on_damaged(stored.key)
            pipeline = self._farm.redis.pipeline()
            pipeline.delete(_MIRROR)
            for digest, text in records.items():
                pipeline.hset(_MIRROR, digest, text)
            self._farm.redis.gather(pipeline)
        return len(records)

    def admit(self, digest: str, requests: int) -> Sequence[Admission | None]:
        """Count them against the token's rate, and answer for each; None for an unknown token."""
        if not (found := self._farm.redis.script("admit", digest, BURST_SECONDS, requests)):
            return [None] * requests
        record, now, allowed, wait = found
        admitted = Admission(decode(TokenRecord, record), now / 1000, 0.0)
        return [admitted] * allowed + [admitted._replace(wait=wait / 1000)] * (requests - allowed)

    def _lock(self) -> RedisLock:
        """So that `reindex` cannot bring back a token that is being revoked."""
        return RedisLock(self._farm.redis, "changing-tokens")


def _place(name: str) -> str:
    return f"tokens/{check_token_name(name)}.json"
