"""Reading a release over HTTP."""

import threading
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import urllib3
from urllib3 import exceptions

from clfarm import settings
from clfarm.errors import AbsentError, DownloadError
from clfarm.http_client import HttpClient, explain_failure

# Many connections hide a far server's delay. With a near one they only overflow its backlog,
# which is 5 in Python's http.server.
_NEAR_PARALLEL, _FAR_PARALLEL, _NEAR_SECONDS = 5, 48, 0.008
# A server that sends less than this in the stall time only keeps the connection alive.
_LEAST_PROGRESS = 16 * 1024
_CHUNK = 2**20
# A public bucket answers 403 for what it does not have.
_ABSENT = (403, 404, 410)
_REMEDY = "try again later, check the proxy settings, or name a mirror (--from)"


class WebOrigin:
    def __init__(self, url: str, *, retry: bool = True) -> None:
        """Without `retry`, only a broken connection gets a second try, and at once."""
        self._url = urlsplit(url)
        self._stall = settings.seconds("stall_seconds", 15.0)
        self._client = HttpClient(self._stall, connections=_FAR_PARALLEL)
        self._closed = closed = threading.Event()
        self.parallel = _FAR_PARALLEL

        class UntilClosed(urllib3.Retry):
            def is_exhausted(self) -> bool:
                return closed.is_set() or super().is_exhausted()

        self._retries: urllib3.Retry = UntilClosed(
            total=None,
            connect=2 * retry,
            read=1 + retry,
            status=2 * retry,
            other=0,
            redirect=5,
            status_forcelist=(408, 429, 500, 502, 503, 504),
            backoff_factor=0.5,
            respect_retry_after_header=False,
            raise_on_status=False,
            raise_on_redirect=False,
            remove_headers_on_redirect=("Authorization", "Host"),
        )

    def where(self, name: str) -> str:
        scheme, site, path, *_ = self._url
        return f"{scheme}://{site.rpartition('@')[2]}{path.rstrip('/')}/{name}"

    def get(self, name: str, most: int, progress: Callable[[int], None] | None = None) -> bytes:
        url = self._url._replace(path=f"{self._url.path.rstrip('/')}/{name}", fragment="").geturl()
        retries = self._retries
        try:
            while True:
                start = time.monotonic()
                response = self._client.request("GET", url, retries=retries, preload_content=False)
                if time.monotonic() - start < _NEAR_SECONDS:
                    self.parallel = _NEAR_PARALLEL
                try:
                    return self._read(response, name, most, progress)
                except (exceptions.ProtocolError, exceptions.ReadTimeoutError) as error:
                    # urllib3 retries by itself only until it hands over a streamed response.
                    retries = (response.retries or retries).increment("GET", url, error=error)
                finally:
                    if not response.closed:
                        response.close()
                    response.release_conn()
                retries.sleep()
        except (exceptions.HTTPError, OSError, ValueError) as error:
            cause, remedy = explain_failure(error, self.where(name), self._stall)
            raise DownloadError(cause, remedy or _REMEDY) from error

    def close(self) -> None:
        """Downloads that are under way make no further try."""
        self._closed.set()
        self._client.close()

    def _read(
        self,
        response: urllib3.BaseHTTPResponse,
        name: str,
        most: int,
        progress: Callable[[int], None] | None,
    ) -> bytes:
        if response.get_redirect_location():
            raise DownloadError(f"{self.where(name)} is redirected too many times", _REMEDY)
        if response.status != 200:
            answer = f"{response.status} {response.reason or ''}".strip()
            cause = f"the server answers {answer} for {self.where(name)}"
            raise (
                AbsentError(cause) if response.status in _ABSENT else DownloadError(cause, _REMEDY)
            )
        chunks, size, start = [], 0, time.monotonic()
        while size < most and (chunk := response.read1(min(most - size, _CHUNK))):
            chunks.append(chunk)
            size += len(chunk)
            if progress:
                progress(len(chunk))
            slow = time.monotonic() - start > self._stall * (1 + size / _LEAST_PROGRESS)
            if slow or self._closed.is_set():
                raise exceptions.ReadTimeoutError(None, name, "too slow")  # type: ignore[arg-type]
        return b"".join(chunks)
