"""Objects under an S3 prefix. No conditional writes and no checksums, so any server will do."""

from __future__ import annotations

import contextlib
import copy
import os
import random
import socket
import sys
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any, NamedTuple

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.utils import parse_timestamp
from urllib3.exceptions import HTTPError

from clfarm.errors import OutageError
from clfarm.text import without_secrets
from clfarm.units import format_seconds
from clfarm_farm.backend.parallel_requests import PARALLEL

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_THROTTLED_RETRIES = 5
_MOST_SKEW_SECONDS = 300
_SMALL_BODY_BYTES = 2**20
_ABSENT = ("404", "NoSuchKey", "NotFound")


class Listed(NamedTuple):
    key: str
    size: int
    modified: float
    etag: str


class Bucket:
    remedy = "check that the bucket exists, AWS_ENDPOINT_URL and the AWS credentials"

    def __init__(self, url: str, aws: Mapping[str, str] | None = None) -> None:
        """With `aws`, those variables alone count; without, boto3 finds its usual settings."""
        self.url = url
        self._name, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/" if prefix.strip("/") else ""
        with self._reaching():
            self._client = _client(aws or {})

    def under(self, folder: str) -> Bucket:
        part = copy.copy(self)
        part.url, part._prefix = f"{self.url.rstrip('/')}/{folder}", f"{self._prefix}{folder}/"
        return part

    def put(self, key: str, data: bytes, **headers: Any) -> None:
        with self._reaching():
            self._client.put_object(Bucket=self._name, Key=self._prefix + key, Body=data, **headers)

    def get(self, key: str) -> bytes | None:
        with self._reaching(may_be_absent=True):
            return self._client.get_object(Bucket=self._name, Key=self._prefix + key)["Body"].read()
        return None

    def size(self, key: str) -> int | None:
        with self._reaching(may_be_absent=True):
            found = self._client.head_object(Bucket=self._name, Key=self._prefix + key)
            return found["ContentLength"]
        return None

    def delete(self, key: str) -> None:
        with self._reaching(may_be_absent=True):
            self._client.delete_object(Bucket=self._name, Key=self._prefix + key)

    def list(self, prefix: str) -> Iterator[Listed]:
        paginator = self._client.get_paginator("list_objects_v2")
        with self._reaching():
            for page in paginator.paginate(Bucket=self._name, Prefix=self._prefix + prefix):
                for item in page.get("Contents", ()):
                    key = item["Key"].removeprefix(self._prefix)
                    modified, etag = item["LastModified"].timestamp(), item.get("ETag", "")
                    yield Listed(key, item["Size"], modified, etag.strip('"'))

    @contextlib.contextmanager
    def _reaching(self, *, may_be_absent: bool = False) -> Iterator[None]:
        try:
            yield
        except NoCredentialsError as error:
            raise OutageError(
                f"no credentials for {self.url}", "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from error
        except (BotoCoreError, ClientError, HTTPError, ValueError) as error:
            absent = isinstance(error, ClientError) and error.response["Error"]["Code"] in _ABSENT
            if not (absent and may_be_absent):
                cause = f"cannot use {self.url}: {without_secrets(str(error))}"
                raise OutageError(cause, _remedy(error) or self.remedy) from error


def _remedy(error: Exception) -> str | None:
    """For the causes that have nothing to do with the bucket's name or the credentials."""
    if isinstance(error, exceptions.EndpointConnectionError | exceptions.ConnectionClosedError):
        return "check AWS_ENDPOINT_URL, and that the S3 server runs and has free disk space"
    if not isinstance(error, ClientError):
        return None
    answer = error.response["ResponseMetadata"]
    status, headers = answer.get("HTTPStatusCode", 0), answer.get("HTTPHeaders", {})
    if date := parsedate_tz(headers.get("date", "")):
        ahead = time.time() - mktime_tz(date)
        if status in (400, 403) and abs(ahead) > _MOST_SKEW_SECONDS:
            side = f"{format_seconds(abs(ahead))} {'ahead of' if ahead > 0 else 'behind'}"
            return f"set this machine's clock, which is {side} the server's"
    if status == 429:
        return "the server limits requests, so try again later"
    return "check the S3 server's free disk space and its log" if status >= 500 else None


def _pause_if_throttled(attempts: int, response: Any, **_: object) -> float | None:
    """A busy server gets more tries than one that is down. Garage 2.2 says 503 under many writes.

    botocore retries a 429 only if it comes with one of AWS's own error codes.
    """
    busy = response and response[0].status_code in (429, 503)
    throttled = busy and attempts <= _THROTTLED_RETRIES
    return random.uniform(0.1, 0.2) * 2.0**attempts if throttled else None


def _send_small_body_at_once(params: dict[str, Any], **_: object) -> None:
    """For a body that is a file, botocore first waits for a "100 Continue".

    That costs a round trip. It pays for a large body, which the server may then refuse unsent.
    """
    if len(body := params["body"].getvalue()) <= _SMALL_BODY_BYTES:
        params["body"] = body


def _acknowledge_headers(http_response: Any, **_: object) -> None:
    """Garage holds back a body under 64 KiB until then, and Linux would wait 40 ms to do it."""
    if sys.platform == "linux" and (held := http_response.raw.connection) and held.sock:
        held.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def _timestamp(value: Any) -> datetime:
    """botocore's own parser would take two thirds of a listing's time."""
    is_iso = isinstance(value, str) and value.endswith("Z")
    return datetime.fromisoformat(value) if is_iso else parse_timestamp(value)


def _client(aws: Mapping[str, str]) -> S3Client:
    # botocore takes an empty variable for a profile's name. A farm that brings its credentials
    # must not be redirected or broken by the user's own profile.
    named = [name for name in ("AWS_DEFAULT_PROFILE", "AWS_PROFILE") if os.environ.get(name)]
    sources: dict[str, Any] = {"profile": (None, None if aws else named, None, None)}
    if aws:
        sources["config_file"] = sources["credentials_file"] = (None, None, os.devnull, None)
    session = botocore.session.Session(sources)
    variables = aws or os.environ
    endpoint = variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL") or None
    session.register("needs-retry.s3", _pause_if_throttled)  # type: ignore[arg-type]
    session.register("before-call.s3.PutObject", _send_small_body_at_once)  # type: ignore[arg-type]
    session.register("after-call.s3.GetObject", _acknowledge_headers)  # type: ignore[arg-type]
    parsers = session.get_component("response_parser_factory")
    parsers.set_parser_defaults(timestamp_parser=_timestamp)
    config = Config(
        signature_version="s3v4",
        s3={"addressing_style": "path" if endpoint else "auto"},
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        connect_timeout=5,
        read_timeout=20,
        retries={"mode": "standard", "total_max_attempts": 2},
        ignore_configured_endpoint_urls=bool(aws),  # type: ignore[call-arg]
        max_pool_connections=4 * PARALLEL,
        proxies={} if endpoint and "//127.0.0.1" in endpoint else None,
    )
    return boto3.Session(botocore_session=session).client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id=aws.get("AWS_ACCESS_KEY_ID"),
        aws_secret_access_key=aws.get("AWS_SECRET_ACCESS_KEY"),
        aws_session_token=aws.get("AWS_SESSION_TOKEN"),
        region_name=aws.get("AWS_DEFAULT_REGION")
        or session.get_config_variable("region")
        or "us-east-1",
        config=config,
    )
