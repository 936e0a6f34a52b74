"""A token as its holder has it: a scope, a secret, and the key that checks the server's replies."""

import re
from dataclasses import dataclass, field
from typing import Literal, Self, cast, get_args

from clfarm.errors import InputError
from clfarm.hashing import sha256

Scope = Literal["fetch", "read", "submit"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
"""Each includes those before it."""
_SHAPE = r"clfarm1_(fetch|read|submit)_[0-9a-f]{40}_([0-9a-f]{64})"


def covers(scope: Scope, needed: Scope) -> bool:
    return SCOPES.index(scope) >= SCOPES.index(needed)


@dataclass(frozen=True)
class Token:
    text: str = field(repr=False)
    scope: Scope
    """Only a hint for the client. The server goes by its own record."""
    public_key: bytes

    @classmethod
    def of(cls, scope: Scope, secret: bytes, public_key: bytes) -> Self:
        return cls(f"clfarm1_{scope}_{secret.hex()}_{public_key.hex()}", scope, public_key)

    @classmethod
    def parse(cls, text: str, origin: str = "CLFARM_TOKEN") -> Self:
        if not (match := re.fullmatch(_SHAPE, text.strip())):
            raise InputError(
                f"{origin} does not hold a token",
                "give the whole line that clfarm token create printed",
            )
        return cls(match[0], cast(Scope, match[1]), bytes.fromhex(match[2]))

    @property
    def digest(self) -> str:
        """All that the farm stores of it. The secret is random, so the hash need not be slow."""
        return sha256(self.text.encode())
