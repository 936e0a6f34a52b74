"""The settings in force, each with where its value came from, and no secret."""

import os
import re
from typing import NamedTuple

from clfarm import settings
from clfarm.text import without_secrets

_PUBLIC_AWS = r"AWS_(ENDPOINT_URL\w*|(DEFAULT_)?REGION|PROFILE|CA_BUNDLE)"
_SECRET_AWS = r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)"
_HIDDEN = "***"


class ShownSetting(NamedTuple):
    name: str
    value: str | None
    origin: str


def shown_settings() -> list[ShownSetting]:
    defaults = {"home": str(settings.home()), "tools": str(settings.tools())}
    shown = []
    for key in settings.KEYS:
        if setting := settings.find(key):
            value = _redis_place(setting.value) if key == "redis_url" else setting.value
            value = _HIDDEN if key == "token" else value
            shown.append(ShownSetting(key, without_secrets(value), setting.origin))
        else:
            shown.append(ShownSetting(key, defaults.get(key), "default"))
    for name, value in sorted(os.environ.items()):
        if value and re.fullmatch(_PUBLIC_AWS, name):
            shown.append(ShownSetting(name, without_secrets(value), "environment"))
        elif value and re.fullmatch(_SECRET_AWS, name):
            shown.append(ShownSetting(name, _HIDDEN, "environment"))
    return shown


def _redis_place(url: str) -> str:
    """A password can be anywhere in a mistyped URL, so only a well-formed ending is shown."""
    match = re.fullmatch(r"(?s)(\w+://)(.*@)?([\w./-]+(?::\d+)?(?:/\d*)?)(\?.*)?", url)
    return f"{match[1]}{_HIDDEN + '@' if match[2] else ''}{match[3]}" if match else _HIDDEN
