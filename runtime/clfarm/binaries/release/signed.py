"""A document with its signature inside, so that one atomic write replaces both."""

from typing import Annotated, TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from clfarm.binaries.release.lock_file import LockFile, PublicKey, ReleaseId
from clfarm.errors import DamagedError
from clfarm.records import Record, decode

CONTEXT = b"clfarm release\n"
_REMEDY = "tell its publisher, or name a good copy as the mirror (--from)"


class SignedDocument(Record, frozen=True):
    release: ReleaseId


class Envelope(Record, frozen=True):
    public_key: PublicKey
    signature: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{128}\Z")]
    signed: msgspec.Raw


D = TypeVar("D", bound=SignedDocument)


def verified(kind: type[D], data: bytes, lock: LockFile, where: str) -> D:
    """The document, if the lock's key signed it for the lock's release."""
    try:
        envelope = decode(Envelope, data, where)
        body = bytes(envelope.signed)
        if envelope.public_key != lock.public_key:
            raise DamagedError(
                f"{where} is signed with key {envelope.public_key[:12]}, but the lock names key"
                f" {lock.public_key[:12]}"
            )
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(lock.public_key))
        key.verify(bytes.fromhex(envelope.signature), CONTEXT + body)
        document = decode(kind, body, where)
    except InvalidSignature:
        raise untrusted(f"{where} does not match its signature, so it was changed") from None
    except DamagedError as error:
        raise untrusted(error.cause) from error
    if document.release != lock.release:
        raise untrusted(f"{where} is of release {document.release[:12]}, not {lock.release[:12]}")
    return document


def untrusted(cause: str) -> DamagedError:
    return DamagedError(cause, _REMEDY)
