"""Where a release is read from: a web server, or a folder."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from clfarm.errors import AbsentError, DownloadError, InputError
from clfarm.text import without_secrets


class Origin(Protocol):
    parallel: int
    """How many files are worth asking for at once."""

    def where(self, name: str) -> str:
        """For messages, so with no secret in it."""

    def get(self, name: str, most: int, progress: Callable[[int], None] | None = None) -> bytes:
        """A file, cut off after `most` bytes. `progress` gets the size of each part that comes."""

    def close(self) -> None: ...


def check_url(url: str) -> str:
    """The scheme; empty for a plain path."""
    scheme = match[1].lower() if (match := re.match(r"([A-Za-z][\w+.-]+):/", url)) else ""
    try:
        parts = urlsplit(url if scheme else "")
        good = bool(parts.hostname and parts.port != 0) if scheme.startswith("http") else bool(url)
    except ValueError:
        good = False
    if not good or scheme not in ("", "file", "http", "https"):
        raise InputError(
            f"a release cannot be read from {without_secrets(url)!r}",
            "give an https:, http: or file: URL, or a folder",
        )
    return scheme


def open_origin(url: str, base: Path, *, retry: bool = True) -> Origin:
    """A relative folder starts at `base`."""
    scheme = check_url(url)
    if scheme.startswith("http"):
        from clfarm.binaries.release.web_origin import WebOrigin

        return WebOrigin(url, retry=retry)
    if scheme:
        from urllib.request import url2pathname

        parts = urlsplit(url)
        share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
        url = url2pathname(share + parts.path)
    return _FolderOrigin(base / os.path.expanduser(url))


class _FolderOrigin:
    parallel = 4

    def __init__(self, root: Path) -> None:
        self._root = root

    def where(self, name: str) -> str:
        return str(self._root / name)

    def get(self, name: str, most: int, progress: Callable[[int], None] | None = None) -> bytes:
        try:
            with open(self._root / name, "rb") as file:
                return file.read(min(most, os.fstat(file.fileno()).st_size))
        except (FileNotFoundError, NotADirectoryError) as error:
            raise AbsentError(f"{self.where(name)} does not exist") from error
        except OSError as error:
            raise DownloadError(
                f"cannot read {self.where(name)}: {error.strerror}", "check its permissions"
            ) from error

    def close(self) -> None:
        pass
