"""Telling a webhook. Its URL is a secret from the path on, so only its host is ever shown."""

from __future__ import annotations

import html
import json
import urllib.request
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit

from clfarm.errors import ClfarmError, InputError
from clfarm.text import one_line

_SECONDS = 15


class WebhookError(ClfarmError):
    """The webhook did not take a message."""


def check_webhook(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not (url.isascii() and url.isprintable()) or " " in url:
        raise InputError("the webhook is not a URL", "write it as https://HOST/PATH")


def shown(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/..."


def post(url: str, lines: Sequence[str], fields: Mapping[str, object]) -> None:
    """Chat services show `text`. They read < and @ as the start of a link or a mention."""
    text = "\n".join(html.escape(one_line(line), quote=False) for line in lines)
    body = json.dumps({"text": text.replace("@", "@\u200b"), **fields}).encode()
    parts = urlsplit(url)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    headers = {"Content-Type": "application/json", "User-Agent": "clfarm"}
    handlers: list[urllib.request.BaseHandler] = [_NoRedirects()]
    if parts.username:
        passwords = urllib.request.HTTPPasswordMgrWithPriorAuth()
        credentials = unquote(parts.username), unquote(parts.password or "")
        passwords.add_password(None, bare, *credentials, is_authenticated=True)
        handlers.append(urllib.request.HTTPBasicAuthHandler(passwords))
    request = urllib.request.Request(bare, body, headers)
    try:
        urllib.request.build_opener(*handlers).open(request, timeout=_SECONDS).close()
    except (OSError, HTTPException, ValueError) as error:
        why = f"answered {error.code}" if isinstance(error, HTTPError) else "cannot be reached"
        raise WebhookError(f"the webhook {shown(url)} {why}", "check its URL") from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would lose its body, and pass for delivered."""

    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None
