"""The connection to Redis, its key names and its scripts."""

import contextlib
import socket
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import redis
from redis.backoff import NoBackoff
from redis.client import Pipeline
from redis.connection import parse_url
from redis.retry import Retry

from clfarm.errors import FarmError, InputError, NewerFormatError, OutageError
from clfarm.records import FORMAT
from clfarm.text import without_secrets

T = TypeVar("T")
_OF_THE_POOL = ("connection_class", "max_connections")
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


def batches(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """A script blocks Redis while it runs, so none is given too much."""
    return (items[start : start + size] for start in range(0, len(items), size))


def key(*parts: str) -> str:
    return ":".join(("clfarm", *parts))


def url_options(url: str) -> dict[str, Any]:
    """What a URL says, as redis-py reads it. Celery gets the same, so the two cannot differ."""
    try:
        options = dict(parse_url(url))  # type: ignore[no-untyped-call, unused-ignore]
        if url.startswith("rediss://"):
            # Before redis-py 6, any certificate of a trusted authority would do.
            options.setdefault("ssl_check_hostname", options.get("ssl_cert_reqs") != "none")
        kind = options.get("connection_class", redis.Connection)
        kind(**{name: value for name, value in options.items() if name not in _OF_THE_POOL})
    except (TypeError, redis.RedisError) as error:
        raise InputError(
            f"CLFARM_REDIS_URL has a bad option: {error}", "correct or drop it"
        ) from None
    except ValueError:
        # The error would quote the URL, password and all.
        raise InputError(
            "CLFARM_REDIS_URL is not a Redis URL", "percent-encode the password in it"
        ) from None
    return options


def keepalive(wanted: Mapping[str, int] = _KEEPALIVE) -> dict[str, Any]:
    """redis-py's arguments for those of these TCP options that this system takes.

    It would not connect if one were refused, as Wine refuses its defaults.
    """
    taken = {}
    with socket.socket() as trial:
        for name, value in wanted.items():
            with contextlib.suppress(AttributeError, OSError):
                trial.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
                taken[getattr(socket, name)] = value
    return {"socket_keepalive": True, "socket_keepalive_options": taken}


class Database(redis.Redis):
    """Redis, with every failure to reach it raised as an `OutageError`."""

    @classmethod
    def open(cls, url: str) -> Self:
        options = {"socket_connect_timeout": 5, "socket_timeout": 10, **url_options(url)}
        options |= {"protocol": 2, "decode_responses": True, "encoding_errors": "replace"}
        options = options if "path" in options else keepalive() | options
        # One retry replaces a connection that a restart of Redis has closed.
        pool = redis.ConnectionPool(
            **options, retry=Retry(NoBackoff(), 1, (redis.ConnectionError,))
        )
        return cls(connection_pool=pool)

    def check(self) -> None:
        """Refuse a Redis that is too old for the scripts, and an index that is too new."""
        pipeline = self.pipeline(transaction=False)
        pipeline.get(key("format")).info("server")  # type: ignore[union-attr, unused-ignore]
        with self.reaching():
            found, server = pipeline.execute(raise_on_error=False)
            if isinstance(found, Exception):
                raise found
        # An account may be denied INFO.
        version = str(server["redis_version"]) if isinstance(server, dict) else ""
        if version and tuple(map(int, version.split(".")[:2])) < (6, 2):
            raise FarmError(f"this farm's Redis is version {version}", "upgrade it to 6.2 or later")
        if found is None:
            self.call("SETNX", key("format"), FORMAT)
        elif int(found) > FORMAT:
            raise NewerFormatError("this farm's index comes from a later clfarm", "upgrade clfarm")

    def facts(self) -> dict[str, Any]:
        """From INFO, because hosted servers refuse CONFIG."""
        return dict(self.call("INFO"))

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
            said = without_secrets(str(error)).rstrip(".")
            remedy = "check CLFARM_REDIS_URL and that the farm is running"
            # Redis's code for a write that it could not save.
            if "MISCONF" in said or isinstance(error, redis.exceptions.OutOfMemoryError):
                remedy = "free disk space or memory on Redis's machine"
            raise OutageError(f"cannot use Redis at {place}: {said}", remedy) from error


@cache
def _lua(name: str) -> str:
    folder = Path(__file__).with_name("lua")
    return "".join((folder / f"{part}.lua").read_text("utf-8") for part in ("shared", name))
