"""Where a release is written: a folder, or an S3 prefix. Either replaces a file in one step."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from clfarm.binaries.release.origin import check_url
from clfarm.errors import InputError
from clfarm.files import write_atomically
from clfarm.settings import PUBLISH_PREFIX
from clfarm.text import without_secrets
from clfarm_farm.backend.address import is_s3_url
from clfarm_farm.backend.bucket import Bucket


class Destination(Protocol):
    @property
    def url(self) -> str:
        """Names it from any working directory."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes) -> None: ...

    def names(self, folder: str) -> list[str]: ...


def check_public_url(url: str) -> None:
    """The URL goes into the lock, which every user gets."""
    if check_url(url) and "@" in urlsplit(url).netloc:
        raise InputError(
            f"{without_secrets(url)} holds credentials, which the lock would give to every user",
            "leave them out; users can give theirs to clfarm install with --from",
        )


def open_destination(to: str) -> Destination:
    if is_s3_url(to):
        return _Prefix(to.rstrip("/"), _publishing_account())
    if not to or "://" in to:
        raise InputError(f"cannot publish to {to!r}", "give a folder, or s3://BUCKET/PREFIX")
    root = Path(os.path.abspath(os.path.expanduser(to)))
    if os.path.exists(root) and not os.path.isdir(root):
        raise InputError(f"{to} is not a folder", "give a folder, or s3://BUCKET/PREFIX")
    return _Folder(root)


def _publishing_account() -> dict[str, str]:
    """As `AWS_*` variables. Without any, the usual ones count, which may be the farm's."""
    named = (name for name in os.environ if name.startswith(PUBLISH_PREFIX) and os.environ[name])
    aws = {f"AWS_{name.removeprefix(PUBLISH_PREFIX)}": os.environ[name] for name in named}
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY") if aws else ():
        if f"AWS_{name}" not in aws:
            raise InputError(
                f"{PUBLISH_PREFIX}{name} is not set",
                f"set it too, or unset the other {PUBLISH_PREFIX}* variables",
            )
    return aws


class _Prefix(Bucket):
    remedy = (
        "check that the bucket exists; if it is not on the farm's S3 server, set"
        f" {PUBLISH_PREFIX}ENDPOINT_URL, _ACCESS_KEY_ID and _SECRET_ACCESS_KEY"
    )

    def put(self, key: str, data: bytes, **headers: Any) -> None:
        # A file is named by its hash. An index changes when the release is extended.
        lasting = key.startswith("files/")
        super().put(
            key, data, CacheControl="max-age=31536000, immutable" if lasting else "no-cache"
        )

    def names(self, folder: str) -> list[str]:
        return [item.key.removeprefix(f"{folder}/") for item in self.list(f"{folder}/")]


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.url = str(root)

    def get(self, key: str) -> bytes | None:
        with self._using(), contextlib.suppress(FileNotFoundError):
            return (self._root / key).read_bytes()
        return None

    def put(self, key: str, data: bytes) -> None:
        with self._using():
            write_atomically(self._root / key, data, durable=True, public=True)

    def names(self, folder: str) -> list[str]:
        with self._using():
            return [path.name for path in (self._root / folder).glob("*")]

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot publish to {self.url}: {error.strerror}",
                "check its free space and permissions, or choose another place",
            ) from error
