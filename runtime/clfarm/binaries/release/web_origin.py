"""Reading a release over HTTP, with the usual proxy and certificate settings."""

from __future__ import annotations

import math
import os
import ssl
import threading
import time
import urllib.request
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, SSLError
from urllib3.exceptions import TimeoutError as Stalled

from clfarm import settings
from clfarm.binaries.release.origin import AbsentError
from clfarm.errors import DownloadError, InputError
from clfarm.text import without_secrets

STALL_SECONDS = 15.0
# Many connections hide a far server's delay. With a near one they only overflow its backlog,
# which is 5 in Python's http.server.
_NEAR_PARALLEL, _FAR_PARALLEL, _NEAR_SECONDS = 5, 48, 0.008
_PAUSES = (0.25, 1.0)
_MOST_REDIRECTS = 5
# A server that sends less than this in the stall time only keeps the connection alive.
_LEAST_PROGRESS = 16 * 1024
_CHUNK = 2**20
# A public bucket answers 403 for what it does not have.
_ABSENT = (403, 404, 410)
_PASSING = (408, 429, 500, 502, 503, 504)
_CA_FILES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_REMEDY = "try again later, check the proxy settings, or name a mirror with --from"


class _Passing(Exception):
    """A failure that another try may not meet."""


class WebOrigin:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        self._site = f"{parts.scheme}://{host}/"
        self._base = f"{parts.scheme}://{host}{parts.path.rstrip('/')}/"
        self._query = f"?{parts.query}" if parts.query else ""
        self._login = urllib3.make_headers(basic_auth=_credentials(url))
        self._stall = _stall_seconds()
        self._pools: dict[tuple[str, str], urllib3.PoolManager] = {}
        self._closed = threading.Event()
        self.parallel = _FAR_PARALLEL

    def where(self, name: str) -> str:
        return self._base + name

    def get(self, name: str, most: int) -> bytes:
        for pause in (*_PAUSES, None):
            try:
                return self._follow(name, most)
            except SSLError as error:
                raise DownloadError(
                    f"cannot make a secure connection for {self.where(name)}: {error}",
                    "if the server has an authority of its own, name that in SSL_CERT_FILE",
                ) from error
            except (_Passing, HTTPError, OSError, ValueError) as error:
                cause = without_secrets(self._explain(error))
            if pause is None or self._closed.wait(pause):
                break
        raise DownloadError(f"cannot fetch {self.where(name)}: {cause}", _REMEDY)

    def close(self) -> None:
        """Downloads that are under way make no further try."""
        self._closed.set()
        for pool in list(self._pools.values()):
            pool.clear()

    def _follow(self, name: str, most: int) -> bytes:
        url = self.where(name) + self._query
        for _ in range(_MOST_REDIRECTS + 1):
            pool, start = self._pool(url), time.monotonic()
            response = pool.urlopen(
                "GET",
                url,
                headers={
                    "User-Agent": "clfarm",
                    **(self._login if url.startswith(self._site) else {}),
                },
                redirect=False,
                retries=False,
                preload_content=False,
            )
            if time.monotonic() - start < _NEAR_SECONDS:
                self.parallel = _NEAR_PARALLEL
            try:
                if response.status == 200:
                    return self._read(response, most)
            finally:
                if not response.closed:
                    response.close()
                response.release_conn()
            if not (location := response.get_redirect_location()):
                answer = f"{response.status} {response.reason or ''}".strip()
                if response.status in _ABSENT:
                    raise AbsentError(f"the server answers {answer} for {self.where(name)}")
                if response.status in _PASSING:
                    raise _Passing(f"the server answers {answer}")
                raise DownloadError(f"the server answers {answer} for {self.where(name)}", _REMEDY)
            url = urljoin(url, location)
        raise DownloadError(f"{self.where(name)} is redirected without end", _REMEDY)

    def _read(self, response: urllib3.BaseHTTPResponse, most: int) -> bytes:
        chunks, size, start = [], 0, time.monotonic()
        while size < most and (chunk := response.read1(min(most - size, _CHUNK))):
            chunks.append(chunk)
            size += len(chunk)
            if time.monotonic() - start > self._stall * (1 + size / _LEAST_PROGRESS):
                raise _Passing("the server has all but stalled")
            if self._closed.is_set():
                raise _Passing("the install was stopped")
        return b"".join(chunks)

    def _pool(self, url: str) -> urllib3.PoolManager:
        """By site, since a redirect may lead to one that needs another proxy."""
        scheme, host = urlsplit(url)[:2]
        if (scheme, host) not in self._pools:
            self._pools.setdefault((scheme, host), _connect(scheme, host, self._stall))
        return self._pools[scheme, host]

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, urllib3.exceptions.ProxyError):
            return f"the proxy cannot be used: {self._explain(error.original_error)}"
        if isinstance(error, NewConnectionError):
            return f"no connection: {getattr(error.__cause__, 'strerror', None) or error}"
        if isinstance(error, Stalled):
            return f"the server stalled for {self._stall:g} s"
        if isinstance(error, urllib3.exceptions.ProtocolError):
            return "the connection broke before the end of the file"
        return str(error)


def _connect(scheme: str, host: str, stall: float) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": _FAR_PARALLEL, "timeout": stall}
    if scheme == "https":
        options["ssl_context"] = _trust()
    proxies = {} if urllib.request.proxy_bypass(host) else urllib.request.getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return urllib3.PoolManager(**options)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise InputError(
            f"the proxy {without_secrets(proxy)} is not an HTTP proxy",
            f"name one in {scheme}_proxy, or put {host} in no_proxy",
        )
    login = urllib3.make_headers(proxy_basic_auth=_credentials(proxy))
    return urllib3.ProxyManager(proxy, proxy_headers=login, **options)


def _trust() -> ssl.SSLContext:
    """One for all connections, as loading the authorities is slow. OpenSSL heeds SSL_CERT_FILE."""
    variable = next(filter(os.environ.get, _CA_FILES), None)
    try:
        return ssl.create_default_context(cafile=os.environ[variable] if variable else None)
    except OSError as error:
        raise InputError(
            f"{variable} names no file of certificates: {error.strerror}", "mend or unset it"
        ) from error


def _credentials(url: str) -> str | None:
    return unquote(urlsplit(url).netloc.rpartition("@")[0]) or None


def _stall_seconds() -> float:
    text = settings.value("stall_seconds") or STALL_SECONDS
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 1e6:
        raise InputError(f"CLFARM_STALL_SECONDS is {text!r}", "give seconds, above 0")
    return seconds
