"""Sizes and durations, to and from what people write."""

import re

from clfarm.errors import InputError

_PREFIXES = ("", "k", "m", "g", "t")


def parse_bytes(text: str) -> int:
    """`512M`, `2 GB` and `1.5GiB` all count in powers of 1024."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", text.strip().lower())
    size = int(float(match[1]) * 1024 ** _PREFIXES.index(match[2] or "")) if match else 0
    if not 0 < size < 2**53:
        raise InputError(f"{text!r} is not a size", "write one such as 512M or 4G")
    return size


def parse_seconds(text: str) -> float:
    """`90`, `90s`, `15m`, `12h` or `30d`."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a duration", "write one such as 90s, 15m, 12h or 30d")
    return float(match[1]) * {"m": 60, "h": 3600, "d": 86400}.get(match[2], 1)


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.1f} {unit}" if size < 10 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def format_seconds(seconds: float) -> str:
    if seconds < 0.01:
        return f"{seconds * 1000:.2g} ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
