"""Telling a webhook. Its URL is a secret from the path on, so only its host is ever shown."""

import html
from collections.abc import Mapping, Sequence
from contextlib import closing
from urllib.parse import urlsplit

from urllib3.exceptions import HTTPError

from clfarm.errors import ClfarmError, InputError
from clfarm.http_client import HttpClient
from clfarm.text import one_line

_SECONDS = 15
# Discord takes 2,000 characters, and counts some twice.
_LONGEST_CONTENT = 1900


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
    body = _for_chat(urlsplit(url).path, [one_line(line) for line in lines]) | dict(fields)
    try:
        with closing(HttpClient(_SECONDS)) as client:
            # A redirected POST would lose its body, and pass for delivered.
            options = {"retries": False, "redirect": False, "preload_content": False}
            with closing(client.request("POST", url, json=body, **options)) as response:
                why = f"answered {response.status}" if response.status >= 300 else None
    except (HTTPError, OSError, ValueError, InputError):
        why = "cannot be reached"
    if why:
        raise WebhookError(f"the webhook {shown(url)} {why}", "check its URL")


def _for_chat(path: str, lines: Sequence[str]) -> dict[str, object]:
    """The summary as each service reads it, where no link or mention can come of it."""
    text = "\n".join(lines).replace("@", "@\u200b")
    # Slack and its like read `text`, and Discord `content`.
    code = text.encode("utf-16-le")[: 2 * _LONGEST_CONTENT].decode("utf-16-le", "ignore")
    body: dict[str, object] = {
        "text": html.escape(text, quote=False),
        "content": "```\n" + code.replace("`", "'") + "\n```",
    }
    # A Teams workflow needs a card, and the others give `attachments` another meaning.
    if "/workflows/" in path and "/triggers/" in path:
        runs = [{"type": "TextRun", "text": line} for line in lines]
        blocks = [{"type": "RichTextBlock", "inlines": [run]} for run in runs]
        card = {"type": "AdaptiveCard", "version": "1.2", "body": blocks}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        body |= {"type": "message", "attachments": [attachment]}
    return body
