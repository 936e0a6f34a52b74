"""What happened in one `clfarm run`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clfarm.binaries.lookup_log import Lookup

# File times come from a coarser clock than `time.time`.
_CLOCK_SLACK = 0.05


def internal_error(error: Exception) -> str:
    return f"a build was not served, because of an error in clfarm: {error!r}"


class Stats:
    """Lists and flags only, since those are safe to change from any thread."""

    def __init__(self) -> None:
        self.started = time.time() - _CLOCK_SLACK
        """No file that the run wrote is older."""
        self.loaded_opencl = False
        self.lookups: list[Lookup] = []
        self.passed: list[str] = []
        """What applications built that is never served, such as SPIR-V."""
        self.own_binaries: list[bool] = []
        """For each program from binaries that this run did not make: whether they are finished."""
        self.compiled: list[str] = []
        """What compiled although its lookup promised otherwise, with the remedy."""
        self.generic: list[str] = []
        """The launches that ran generic code."""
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
    def passed_through(self) -> list[str]:
        own = "a binary from the application's own cache, which the driver may compile further"
        return self.passed + [own] * self.own_binaries.count(False)

    @property
    def unfinished(self) -> list[str]:
        """Whatever was not a miss, and still compiled or may have."""
        hits = (lookup for lookup in self.lookups if lookup.unfinished)
        named = [f"{one.name} on {one.device}: {one.unfinished}" for one in hits]
        return named + list(dict.fromkeys(self.compiled))

    @property
    def expected_failures(self) -> int:
        return sum(lookup.expected_failure for lookup in self.lookups)

    @property
    def seconds_saved(self) -> float:
        """A program that is built again would have come from the driver's cache."""
        hits = (lookup for lookup in self.lookups if lookup.hit)
        return sum({(one.device, one.program_id): one.seconds_saved for one in hits}.values())
