"""The connection to Redis, its key names and its scripts."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import redis
from redis.backoff import NoBackoff
from redis.client import Pipeline
from redis.retry import Retry

from clfarm.errors import FarmError, InputError, NewerFormatError
from clfarm.records import FORMAT
from clfarm.text import without_secrets

T = TypeVar("T")


def batches(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """A script blocks Redis while it runs, so none is given too much."""
    return (items[start : start + size] for start in range(0, len(items), size))


def key(*parts: str) -> str:
    return ":".join(("clfarm", *parts))


class Database(redis.Redis):
    """Redis, with every failure to reach it raised as a `FarmError`."""

    @classmethod
    def open(cls, url: str) -> Database:
        try:
            pool = redis.ConnectionPool.from_url(
                url,
                protocol=2,
                decode_responses=True,
                encoding_errors="replace",
                socket_connect_timeout=5,
                socket_timeout=10,
                # One retry replaces a connection that a restart of Redis has closed.
                retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
            )
        except ValueError:
            # The error would quote the URL, password and all.
            raise InputError(
                "CLFARM_REDIS_URL is not a Redis URL", "percent-encode the password in it"
            ) from None
        return cls(connection_pool=pool)

    def check_format(self) -> None:
        found = self.call("GET", key("format"))
        if found is None:
            self.call("SETNX", key("format"), FORMAT)
        elif int(found) > FORMAT:
            raise NewerFormatError("this farm's index comes from a later clfarm", "upgrade clfarm")

    def call(self, *words: str | bytes | float) -> Any:
        """One command. redis-py types every answer as possibly awaitable; this one is not."""
        return self.execute_command(*words)

    def execute_command(self, *args: Any, **options: Any) -> Any:
        with self.reaching():
            return super().execute_command(*args, **options)  # type: ignore[no-untyped-call]

    def gather(self, pipeline: Pipeline) -> list[Any]:
        with self.reaching():
            return pipeline.execute()

    def script(self, name: str, *arguments: str | bytes | float) -> Any:
        return self.register_script(_lua(name))(args=arguments)

    def now(self) -> float:
        seconds, microseconds = self.call("TIME")
        return float(seconds + microseconds / 1e6)

    @contextlib.contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.exceptions.NoScriptError:
            raise
        except redis.RedisError as error:
            options = self.connection_pool.connection_kwargs
            place = options.get("path") or f"{options.get('host')}:{options.get('port', 6379)}"
            raise FarmError(
                f"cannot use Redis at {place}: {without_secrets(str(error)).rstrip('.')}",
                "check CLFARM_REDIS_URL and that the farm is running",
            ) from error


@cache
def _lua(name: str) -> str:
    folder = Path(__file__).with_name("lua")
    return "".join((folder / f"{part}.lua").read_text("utf-8") for part in ("shared", name))
