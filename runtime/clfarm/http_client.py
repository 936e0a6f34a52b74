"""The one HTTP client: urllib3, with the usual proxy and certificate settings."""

import os
import ssl
import time
import urllib.request
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3 import exceptions

from clfarm.errors import InputError
from clfarm.text import without_secrets

_CA_FILES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# OpenSSL's codes for a certificate that is not yet valid, and one that has expired.
_OUT_OF_DATE = (9, 10)


class _Direct(urllib3.PoolManager):
    """urllib3 follows a redirect by calling `urlopen` again, maybe through another proxy."""

    route: Callable[[str], "_Direct"]

    def urlopen(self, method: str, url: str, redirect: bool = True, **options: Any) -> Any:  # type: ignore[override]
        return super(_Direct, self.route(url)).urlopen(method, url, redirect, **options)


class _Proxied(_Direct, urllib3.ProxyManager):
    pass


class HttpClient:
    def __init__(self, timeout: float, *, connections: int = 1, proxies: bool = True) -> None:
        self._options: dict[str, Any] = {"timeout": timeout, "maxsize": connections}
        self._proxies = proxies
        self._managers: dict[tuple[str, str], _Direct] = {}

    def request(self, method: str, url: str, **options: Any) -> urllib3.BaseHTTPResponse:
        """As urllib3's. A password in the URL is sent to that site, and to no other."""
        parts = urlsplit(url)
        headers = urllib3.make_headers(user_agent="clfarm", basic_auth=_credentials(url))
        headers |= options.pop("headers", {})
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        return self._route(bare).request(method, bare, headers=headers, **options)

    def close(self) -> None:
        for manager in list(self._managers.values()):
            manager.clear()

    def _route(self, url: str) -> _Direct:
        scheme, host = urlsplit(url)[:2]
        if (scheme, host) not in self._managers:
            options = dict(self._options)
            if scheme == "https":
                options["ssl_context"] = _trust()
            if proxy := self._proxies and _proxy(scheme, host):
                login = urllib3.make_headers(proxy_basic_auth=_credentials(proxy))
                manager: _Direct = _Proxied(proxy, proxy_headers=login, **options)
            else:
                manager = _Direct(**options)
            manager.route = self._route
            self._managers.setdefault((scheme, host), manager)
        return self._managers[scheme, host]


def explain_failure(error: Exception, where: str, seconds: float) -> tuple[str, str | None]:
    """The cause, and the remedy if the kind of error gives one. `seconds` is the timeout."""
    error = error.reason or error if isinstance(error, exceptions.MaxRetryError) else error
    if not isinstance(error, exceptions.SSLError):
        return f"cannot fetch {where}: {without_secrets(_cause(error, seconds))}", None
    remedy = "if the server uses a private certificate authority, set SSL_CERT_FILE to its file"
    if getattr(why := error.args[0], "verify_code", None) in _OUT_OF_DATE:
        remedy = f"check this machine's clock, which says {time.strftime('%Y-%m-%d %H:%M')}"
    return f"cannot make a secure connection for {where}: {why}", remedy


def _cause(error: Exception, seconds: float) -> str:
    if isinstance(error, exceptions.ProxyError):
        return f"the proxy cannot be used: {_cause(error.original_error, seconds)}"
    if isinstance(error, exceptions.NewConnectionError):
        return f"no connection: {getattr(error.__cause__, 'strerror', None) or error}"
    if isinstance(error, exceptions.TimeoutError | TimeoutError):
        return f"the server stalled for {round(seconds, 2):g} s"
    if isinstance(error, exceptions.ProtocolError):
        return "the connection broke before the end of the file"
    return str(error)


def _proxy(scheme: str, host: str) -> str | None:
    proxies = {} if urllib.request.proxy_bypass(host) else urllib.request.getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise InputError(
            f"the proxy {without_secrets(proxy)} is not an HTTP proxy",
            f"name one in {scheme}_proxy, or put {host} in no_proxy",
        )
    return proxy


def _trust() -> ssl.SSLContext:
    """One for all connections, as loading the authorities is slow. OpenSSL heeds SSL_CERT_FILE."""
    variable = next(filter(os.environ.get, _CA_FILES), None)
    try:
        return ssl.create_default_context(cafile=os.environ[variable] if variable else None)
    except OSError as error:
        raise InputError(
            f"{variable} names no file of certificates: {error.strerror}", "correct or unset it"
        ) from error


def _credentials(url: str) -> str | None:
    return unquote(urlsplit(url).netloc.rpartition("@")[0]) or None
