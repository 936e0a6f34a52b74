"""The limit on what a home keeps unasked: what was fetched, and what misses compiled.

A running total says when the limit is passed. Only then are the files listed, and enough is
dropped for many more to fit, so the cost of an entry does not grow with their number.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from clfarm import settings
from clfarm.binaries.folder import ABANDONED_SECONDS, Folder
from clfarm.errors import ClfarmError
from clfarm.files import folder_lock
from clfarm.units import parse_bytes

_DEFAULT_SIZE = "512M"
_FULL_AFTER_TRIM = 0.9
_TOTAL = b"clfarm-size 1 "
_READ_AND_WRITE = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0)


def kept_folder() -> Folder:
    return Folder(settings.home() / "kept", is_cache=True)


def fetched_folder() -> Folder:
    return Folder(settings.home() / "fetched", is_cache=True)


def room() -> int:
    size = settings.value("kept_size") or _DEFAULT_SIZE
    return 0 if size == "0" else parse_bytes(size)


def note_use(path: Path) -> None:
    """As its access time, which file systems need not keep by themselves."""
    with contextlib.suppress(OSError):
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))


def note_written(path: Path) -> None:
    """Count a new entry. Past the limit, drop those that were unused for longest."""
    with contextlib.suppress(OSError, ClfarmError), folder_lock(home := settings.home()):
        most, total = room(), None
        # Written in place, as replacing a file makes ext4 wait for the disk.
        with open(os.open(home / "kept-size", _READ_AND_WRITE, 0o666), "r+b") as record:
            with contextlib.suppress(OSError, ValueError):
                total = int(record.readline().removeprefix(_TOTAL)) + path.stat().st_size
            if total is None or not 0 <= total <= most:
                total = _trim(most)
            record.seek(0)
            record.write(_TOTAL + b"%20d\n" % total)
            record.truncate()


def _trim(most: int) -> int:
    """The bytes that are left. This also mends a total that replaced entries have inflated."""
    entries = sorted(_entries())
    total = sum(size for _, size, _ in entries)
    goal = most * _FULL_AFTER_TRIM
    for number, (_, size, path) in enumerate(entries, 1):
        if total <= (most if number == len(entries) else goal):
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
        total -= size
    return total


def _entries() -> Iterator[tuple[float, int, str]]:
    """Each binary's last use, size and path. What killed processes left is removed on the way."""
    abandoned = time.time() - ABANDONED_SECONDS
    for folder in (kept_folder(), fetched_folder()):
        for parent, _, names in os.walk(folder.root):
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.stat(path := os.path.join(parent, name))
                    if name.endswith(".bin"):
                        yield max(status.st_atime, status.st_mtime), status.st_size, path
                    elif name.endswith(".partial") and status.st_mtime < abandoned:
                        os.unlink(path)
