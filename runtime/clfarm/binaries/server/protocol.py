"""What all routes of the API share: their prefix, their signature, and their errors."""

from typing import Self

import msgspec

from clfarm import errors
from clfarm.errors import ClfarmError

PREFIX = "/api/v1"
NONCE_HEADER, SIGNATURE_HEADER = "Clfarm-Nonce", "Clfarm-Signature"

# A subclass comes before its base.
_KINDS: dict[str, type[ClfarmError]] = {
    "access": errors.AccessError,
    "too-large": errors.TooLargeError,
    "limit": errors.LimitError,
    "outage": errors.OutageError,
    "farm": errors.FarmError,
    "input": errors.InputError,
    "absent": errors.AbsentError,
    "damaged": errors.DamagedError,
    "newer-format": errors.NewerFormatError,
    "other": ClfarmError,
}


def signed_text(nonce: str, method: str, target: str, asked: str, answered: str) -> bytes:
    """What a reply's signature covers. `asked` and `answered` are the SHA-256 of the two bodies.

    It has the whole request, so that no reply can pass for the answer to another.
    """
    return "\n".join(("clfarm server 1", nonce, method, target, asked, answered)).encode()


class Refusal(msgspec.Struct, frozen=True):
    """The body of every reply whose status is not 200. It is not signed."""

    kind: str
    cause: str
    remedy: str

    @classmethod
    def of(cls, error: ClfarmError) -> Self:
        kind = next(name for name, kind in _KINDS.items() if isinstance(error, kind))
        return cls(kind, error.cause, error.remedy)

    def error(self) -> ClfarmError:
        return _KINDS.get(self.kind, ClfarmError)(self.cause, self.remedy)
