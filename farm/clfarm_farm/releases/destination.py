"""Where a release is written: a folder, or an S3 prefix. Either replaces a file in one step."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Protocol

from clfarm.errors import InputError
from clfarm.files import write_atomically
from clfarm_farm.backend.bucket import Bucket


class Destination(Protocol):
    @property
    def url(self) -> str:
        """Names it from any working directory."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes) -> None: ...

    def names(self, folder: str) -> list[str]: ...


def open_destination(to: str) -> Destination:
    if re.fullmatch(r"s3://[\w.-]+(/.*)?", to):
        return _Prefix(to.rstrip("/"))
    if not to or "://" in to:
        raise InputError(f"cannot publish to {to!r}", "give a folder, or s3://BUCKET/PREFIX")
    root = Path(os.path.abspath(os.path.expanduser(to)))
    if root.exists() and not root.is_dir():
        raise InputError(f"{to} is not a folder", "give a folder, or s3://BUCKET/PREFIX")
    return _Folder(root)


class _Prefix(Bucket):
    def names(self, folder: str) -> list[str]:
        return [item.key.removeprefix(f"{folder}/") for item in self.list(f"{folder}/")]


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.url = str(root)

    def get(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, key: str, data: bytes) -> None:
        write_atomically(self._root / key, data, durable=True)

    def names(self, folder: str) -> list[str]:
        return [path.name for path in (self._root / folder).glob("*")]
