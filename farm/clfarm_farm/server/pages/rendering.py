"""Templates, the files that they load, and the headers of every page."""

import time
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from fastapi import Response

from clfarm.hashing import sha256
from clfarm.programs.sizes import format_size
from clfarm.text import count, some
from clfarm.units import format_bytes, format_seconds
from clfarm_farm.builds import wording
from clfarm_farm.builds.ids import time_of
from clfarm_farm.builds.result import Row
from clfarm_farm.reports import page as report_page

_STATIC = files("clfarm_farm.server.pages") / "static"
_PAGE_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self';"
    " form-action 'self'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a browser would not name the origin of our own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class StaticFile(NamedTuple):
    text: str
    media_type: str

    @property
    def version(self) -> str:
        return sha256(self.text.encode())[:12]


@cache
def static_files() -> dict[str, StaticFile]:
    style, script, icon = (
        (_STATIC / name).read_text("utf-8") for name in ("pages.css", "live.js", "icon.svg")
    )
    return {
        "pages.css": StaticFile(report_page.base_style() + style, "text/css"),
        "live.js": StaticFile(script, "text/javascript"),
        "icon.svg": StaticFile(icon, "image/svg+xml"),
    }


def respond(
    text: str, media_type: str, status: int = 200, policy: str = "default-src 'none'"
) -> Response:
    policy += "; base-uri 'none'; frame-ancestors 'none'"
    return Response(text, status, _HEADERS | {"Content-Security-Policy": policy}, media_type)


def render(template: str, values: Mapping[str, Any], status: int = 200) -> Response:
    text = _environment().get_template(template).render(values)
    return respond(text, "text/html", status, _PAGE_POLICY)


def redirect(target: str) -> Response:
    return Response(None, 303, _HEADERS | {"Location": target})


def clip(text: str, most: int = 160) -> str:
    return text if len(text) <= most else text[:most] + "…"


def row_state(row: Row) -> tuple[str, str]:
    """A build's class in the style sheet, and its status in words."""
    status, words = row.build.status, wording.status(row)
    if row.build.pending:
        return "busy" if status == "running" else "", words
    return "good" if row.acceptable else "worse" if status == "cancelled" else "bad", words


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def _ago(seconds: float, now: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if now - seconds >= length:
            return f"{count(int((now - seconds) // length), unit)} ago"
    return "just now"


@cache
def _environment() -> jinja2.Environment:
    environment = report_page.new_environment(jinja2.PackageLoader("clfarm_farm.server.pages"))
    absent = "\N{EN DASH}"
    environment.filters |= {
        "ago": _ago,
        "bytes": lambda size: absent if size is None else format_bytes(size),
        "clip": clip,
        "count": count,
        "evidence": wording.evidence,
        "local_size": format_size,
        "moment": _moment,
        "number": lambda number: absent if number is None else f"{number:,}",
        "seconds": lambda seconds: absent if seconds is None else format_seconds(seconds),
        "some": some,
        "state": row_state,
        "time_of": time_of,
    }
    urls = {name: f"/static/{name}?v={file.version}" for name, file in static_files().items()}
    environment.globals["static"] = urls
    return environment
