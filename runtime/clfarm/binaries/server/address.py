"""The server that the settings name."""

from typing import NamedTuple, Self
from urllib.parse import urlsplit

from clfarm import settings
from clfarm.binaries.server.token import Token
from clfarm.errors import InputError


class ServerAddress(NamedTuple):
    url: str
    token: Token

    @classmethod
    def configured(cls) -> Self | None:
        if not (url := settings.find("url")):
            return None
        # No message quotes the value, which may be a token in the wrong place.
        if not _is_site(text := url.value.strip().rstrip("/")):
            raise InputError(
                f"{_named(url, 'url')} is not a server's URL",
                "write it as https://HOST or http://HOST:PORT, with no password or query",
            )
        if not (token := settings.find("token")):
            raise InputError(
                f"{_named(url, 'url')} names a server, but CLFARM_TOKEN is not set",
                "ask the farm's owner for a token",
            )
        return cls(text, Token.parse(token.value, _named(token, "token")))


def _is_site(url: str) -> bool:
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(whole) and url.isprintable() and not set("@?# ") & set(url)


def _named(setting: settings.Setting, key: str) -> str:
    return setting.origin if setting.origin.startswith("CLFARM_") else f"{key} in {setting.origin}"
