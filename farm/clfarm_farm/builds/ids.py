"""The form of a build's or a submission's id, as `new_id` makes it."""

import re
from typing import Annotated

import msgspec

from clfarm.records import ID_DIGITS

_REST = f"-[0-9a-f]{{{ID_DIGITS}}}"
ID_PATTERN = f"[bs]{_REST}"
BuildId = Annotated[str, msgspec.Meta(pattern=rf"\Ab{_REST}\Z")]
SubmissionId = Annotated[str, msgspec.Meta(pattern=rf"\As{_REST}\Z")]


def is_id(text: str, kinds: str = "bs") -> bool:
    """`kinds` has the letters that it may begin with."""
    return bool(re.fullmatch(f"[{kinds}]{_REST}", text))


def time_of(identifier: str) -> int:
    """When it was made, by its maker's clock."""
    return int(identifier[2:10], 16)
