"""What a release and a server have in common, as sources for a running application."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

from clfarm.binaries.binary_source import Claim, Item, UnavailableError
from clfarm.binaries.fetch.wanted import WantedBinary
from clfarm.devices.fingerprint import Fingerprint

if TYPE_CHECKING:
    from clfarm.binaries.fetch.launch_report import LaunchReport


class TimeLimits(NamedTuple):
    patience: float
    """For how many seconds a source may be silent."""
    wait: float
    """For how many seconds a miss waits for the farm's build."""


class Candidate(NamedTuple):
    built_for: Fingerprint
    item: Item
    claim: Claim | None = None
    """For a family's binary."""
    age: float = 0.0
    """Seconds since it was built, where that is known."""


class WithdrawnError(UnavailableError):
    """The source has found a fault in the binary that it served before."""


class OrderedError(UnavailableError):
    """The farm is to build it, and would like to know how it is launched."""

    def __init__(self, reason: str, report: LaunchReport | None) -> None:
        super().__init__(reason)
        self.report = report


class Remote(Protocol):
    def candidates(self, wanted: WantedBinary) -> Iterator[Candidate]:
        """The best first; the next is asked for only if that does not serve.

        `UnavailableError` says why it has none. Any `ClfarmError` is a failure of the source.
        """
