"""The publisher's Ed25519 key."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Raw

from clfarm import settings
from clfarm.binaries.release.lock_file import LockFile
from clfarm.binaries.release.signed import CONTEXT, Envelope, SignedDocument
from clfarm.errors import InputError, NewerFormatError
from clfarm.files import write_atomically
from clfarm.settings import SIGNING_KEY
from clfarm.text import decode

FORMAT = 1


def key_file() -> Path:
    return settings.home() / "keys" / "signing-key"


class SigningKey:
    def __init__(self, text: str, origin: str) -> None:
        match = re.fullmatch(r"clfarm-key-(\d{1,8}):(\S+)", text.strip())
        if match and int(match[1]) > FORMAT:
            raise NewerFormatError(
                f"the key in {origin} comes from a later clfarm", "upgrade clfarm"
            )
        if not match or not re.fullmatch("[0-9a-f]{64}", match[2]):
            raise InputError(
                f"{origin} does not hold a signing key",
                "give it the one line of the key file that the first clfarm publish made",
            )
        self._private = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(match[2]))
        self.public = self._private.public_key().public_bytes_raw().hex()
        self.origin = origin

    @classmethod
    def find(cls) -> Self | None:
        if text := os.environ.get(SIGNING_KEY):
            return cls(text, SIGNING_KEY)
        path = key_file()
        return cls(decode(path.read_bytes()), str(path)) if path.exists() else None

    @classmethod
    def make(cls) -> Self:
        """Of several processes that make one at once, all get the same."""
        path = key_file()
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # CLFARM_HOME may lie inside a checkout.
        write_atomically(path.with_name(".gitignore"), b"*\n")
        draft = path.with_name(f"draft-{os.urandom(6).hex()}")
        line = f"clfarm-key-{FORMAT}:{Ed25519PrivateKey.generate().private_bytes_raw().hex()}\n"
        write_atomically(draft, line.encode(), mode=0o600, durable=True)
        try:
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)
        finally:
            draft.unlink()
        return cls(decode(path.read_bytes()), str(path))

    @classmethod
    def matching(cls, public: str, named_by: str, otherwise: str) -> Self:
        """The key, if it is the one that something already published is checked with."""
        key = cls.find()
        if key and key.public == public:
            return key
        here = f"{key.origin} holds key {key.public[:12]}" if key else "there is no key here"
        raise InputError(
            f"{named_by} names key {public[:12]}, but {here}",
            f"put that key in {SIGNING_KEY} or {key_file()}, or {otherwise}",
        )

    @classmethod
    def for_lock(cls, lock: LockFile | None, path: Path, on_note: Callable[[str], None]) -> Self:
        """The key that an earlier lock names; with no lock, this machine's, made if need be."""
        if lock:
            return cls.matching(
                lock.public_key, str(path), "remove the lock to publish under a new key"
            )
        if not (key := cls.find()):
            key = cls.make()
            on_note(
                f"Made a signing key in {key.origin}. Back it up;"
                f" in CI, put its line in {SIGNING_KEY}."
            )
        return key

    def sign(self, document: SignedDocument) -> bytes:
        body = document.encode()
        return Envelope(self.public, self._private.sign(CONTEXT + body).hex(), Raw(body)).encode()
