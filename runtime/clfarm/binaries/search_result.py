"""What a search of some folders has found."""

from typing import NamedTuple

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.lookup_log import Miss


class Search(NamedTuple):
    found: tuple[Label, Binary] | Miss | None = None
    built_for: str = ""
    """The id of the fingerprint under which that lies."""
    family: str | None = None
    remark: str = ""
    """What to add to the reason for a miss."""

    @property
    def settled(self) -> bool:
        """Whether it has a binary, or knows that there is none to be had."""
        found = self.found
        return found.kind == "expected-failure" if isinstance(found, Miss) else found is not None
