"""One finding of `clfarm doctor`."""

from typing import Literal, NamedTuple, Self

from clfarm.errors import ClfarmError
from clfarm.text import without_secrets


class Check(NamedTuple):
    subject: str
    result: Literal["ok", "warning", "failed"]
    """A warning is something that not every use of this machine needs."""
    finding: str
    remedy: str = ""

    @classmethod
    def failure(cls, subject: str, error: ClfarmError) -> Self:
        return cls(subject, "failed", without_secrets(error.cause), error.remedy)
