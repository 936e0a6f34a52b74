"""What came of each lookup of this process, and what is done about a miss."""

import sys
from collections import deque
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

from clfarm import settings
from clfarm.errors import DamagedError, NewerFormatError, NotPrebuiltError
from clfarm.text import one_line, some

MissKind = Literal[
    "not-installed",
    "source-changed",
    "options-changed",
    "driver-changed",
    "other-device",
    "incompatible",
    "expected-failure",
    "damaged",
    "newer-format",
    "rejected",
    "unsupported",
    "bad-settings",
]
"""docs/misses.md says what each means."""
# The other kinds have a remedy in their text, or none.
_REMEDIES: dict[MissKind | None, str] = {
    "not-installed": "submit and install it",
    "source-changed": "submit and install this version",
    "options-changed": "submit and install it with these options",
    "driver-changed": "have it built for this driver, as clfarm install --build-missing does",
    "other-device": "have it built for this device, as clfarm install --build-missing does",
    "incompatible": "have it built for this device, as clfarm install --build-missing does",
    "rejected": "build it again with clfarm submit --rebuild",
}


class Miss(NamedTuple):
    kind: MissKind
    text: str

    @classmethod
    def of_file(cls, error: DamagedError | NewerFormatError) -> Self:
        return cls("damaged" if isinstance(error, DamagedError) else "newer-format", str(error))

    @classmethod
    def expected_failure(cls) -> Self:
        return cls("expected-failure", "it does not compile on the farm either")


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

    DETAILS = ("kind", "unfinished", "generic", "launches", "family", "fetched_from")
    """These are no fields of the tuple, so that it still unpacks into seven."""
    kind: MissKind | None = None
    """The reason as a type."""
    unfinished: str | None = None
    """Why a launch will still compile, although this is a hit."""
    generic: bool = False
    """Whether a launch that is not among `launches` runs generic code, in place of compiling."""
    launches: Sequence[str] | None = None
    """Where code depends on the launch, those that have code of their own, such as `blur 16x16`."""
    family: str | None = None
    """For a hit on a binary that was built for the device's family, its name."""
    fetched_from: str | None = None
    """`server` or `release`, if this lookup asked one for the binary."""

    @property
    def details(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.DETAILS}

    def with_details(self, **details: Any) -> Self:
        vars(lookup := self._replace()).update(vars(self), **details)
        return lookup

    def of_kind(self, kind: MissKind | None) -> Self:
        return self.with_details(kind=kind)

    @property
    def note(self) -> str | None:
        """What a hit leaves to be desired."""
        if not self.generic:
            return self.unfinished
        from clfarm.programs.launch_names import size_in

        sizes = sorted(set(filter(None, map(size_in, self.launches or ()))))
        if not sizes:
            return "it runs generic code, as no local size was declared or recorded"
        return f"local sizes other than {some(sizes)} run generic code"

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
    for lookup in made:
        if (lookup.missed or lookup.unfinished) and settings.enabled("require_prebuilt"):
            remedy = _REMEDIES.get(lookup.kind)
            raise NotPrebuiltError(
                f"{lookup.name} is not {'finished' if lookup.hit else 'prebuilt'} for"
                f" {lookup.device}: {lookup.unfinished or lookup.reason}",
                f"{f'{remedy}, or ' if remedy else ''}unset CLFARM_REQUIRE_PREBUILT",
            )


def describe(lookup: Lookup) -> str:
    word = "hit" if lookup.hit else "miss" if lookup.missed else "expected failure"
    outcome, said = f"{word} {lookup.name} on {lookup.device}", lookup.reason or lookup.note
    outcome += f", from family {lookup.family}" if lookup.family else ""
    outcome += f", fetched from the {lookup.fetched_from}" if lookup.fetched_from else ""
    return one_line(f"{outcome}: {said}" if said else outcome)
