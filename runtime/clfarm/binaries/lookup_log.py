"""What came of each lookup of this process, and what is done about a miss."""

import sys
from collections import deque
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from clfarm import settings
from clfarm.errors import NotPrebuiltError
from clfarm.text import one_line

MissKind = Literal[
    "not-installed",
    "source-changed",
    "options-changed",
    "driver-changed",
    "other-device",
    "expected-failure",
    "damaged",
    "newer-format",
    "rejected",
    "unsupported",
    "bad-settings",
]
"""docs/reference.md says what each means."""


class Miss(NamedTuple):
    kind: MissKind
    text: str


class _LookupFields(NamedTuple):
    name: str
    hit: bool
    reason: str | None
    """Why it missed; None for a hit on an installed binary."""
    device: str = ""
    program_id: str | None = None
    seconds_saved: float = 0.0
    expected_failure: bool = False
    """The program is installed as one that does not compile, so nothing is lacking."""


class Lookup(_LookupFields):
    """One program looked up for one device."""

    kind: MissKind | None = None
    """The reason as a type. It is no field of the tuple, so that this still unpacks into seven."""

    def of_kind(self, kind: MissKind | None) -> Self:
        (lookup := self._replace()).kind = kind
        return lookup

    @property
    def missed(self) -> bool:
        return not self.hit and not self.expected_failure


# Bounded, since a server may build programs for as long as it runs.
_history: deque[Lookup] = deque(maxlen=100_000)


def lookups() -> list[Lookup]:
    """Each lookup of this process, oldest first."""
    return list(_history)


def report(made: Sequence[Lookup]) -> None:
    """Keep the lookups, print them if asked to, and enforce `CLFARM_REQUIRE_PREBUILT`."""
    _history.extend(made)
    if settings.enabled("log") and sys.stderr:
        for lookup in made:
            print(f"clfarm: {describe(lookup)}", file=sys.stderr, flush=True)
    missed = next((lookup for lookup in made if lookup.missed), None)
    if missed and settings.enabled("require_prebuilt"):
        raise NotPrebuiltError(
            f"{missed.name} is not prebuilt for {missed.device}: {missed.reason}",
            "install it, or unset CLFARM_REQUIRE_PREBUILT",
        )


def describe(lookup: Lookup) -> str:
    word = "hit" if lookup.hit else "miss" if lookup.missed else "expected failure"
    outcome = f"{word} {lookup.name} on {lookup.device}"
    return one_line(f"{outcome}: {lookup.reason}" if lookup.reason else outcome)
