"""What happened in one `clfarm run`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clfarm.binaries.lookup_log import Lookup


class Stats:
    """Lists only, since appending to one is safe from any thread."""

    def __init__(self) -> None:
        self.lookups: list[Lookup] = []
        self.passed: list[str] = []
        """What applications did that is never served, such as a separate compile and link."""
        self.recorded: list[str] = []
        """Program ids, once for each build."""
        self.warnings: list[str] = []
        self.errors: list[str] = []
        """What makes a run fail even if its command did not, such as an incomplete recording."""
        self.faults: list[str] = []
        """Faults of clfarm's own that left a build to its driver."""

    @property
    def hits(self) -> int:
        return sum(lookup.hit for lookup in self.lookups)

    @property
    def misses(self) -> list[Lookup]:
        return [lookup for lookup in self.lookups if lookup.missed]

    @property
    def expected_failures(self) -> int:
        return sum(lookup.expected_failure for lookup in self.lookups)

    @property
    def seconds_saved(self) -> float:
        return sum(lookup.seconds_saved for lookup in self.lookups)
