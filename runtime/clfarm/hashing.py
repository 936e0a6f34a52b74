"""The one hash, of programs, fingerprints and stored bytes."""

import hashlib


def sha256(data: bytes, *more: bytes) -> str:
    """Of all the parts, one after the other."""
    digest = hashlib.sha256(data)
    for part in more:
        digest.update(part)
    return digest.hexdigest()


def file_sha256(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, hashlib.sha256).hexdigest()
