"""The keys under which a lookup finds a manifest."""

from collections.abc import Iterable, Sequence

from clfarm.hashing import sha256
from clfarm.programs.paths import ALIAS
from clfarm.text import exact_bytes


def manifest_key(source_hash: str, words: Iterable[str]) -> str:
    """Options that may hold a folder are left out, as that differs between machines."""
    fixed = "".join(f"{word}\n" for word in words if "/" not in word and ALIAS not in word)
    return f"{source_hash[:32]}-{sha256(exact_bytes(fixed))[:16]}"


def lookup_keys(source_hash: str, words: Sequence[str]) -> list[str]:
    """`:\\` may be a Windows drive, which a manifest has a gap for, or just part of a string."""
    without_drives = tuple(word for word in words if ":\\" not in word)
    readings = dict.fromkeys((tuple(words), without_drives))
    return [manifest_key(source_hash, reading) for reading in readings]
