"""A comparison's findings, and what each is put down to."""

from typing import Literal

import msgspec

from clfarm_farm.reports.readings import Reading

Cause = Literal["source", "driver", "both", "neither"]
ChangeKind = Literal[
    "newly-failing",
    "new-error",
    "more-spills",
    "slower",
    "fixed",
    "new-warning",
    "registers",
    "fewer-spills",
    "removed",
    "unconfirmed",
    "faster",
    "still-failing",
]
"""In the order of a report."""

_REGRESSIONS = ("newly-failing", "new-error", "more-spills", "slower")
_NO_NEWS = ("unconfirmed", "faster", "still-failing")


class Change(msgspec.Struct, frozen=True):
    kind: ChangeKind
    program: str
    fingerprint: str
    cause: Cause
    detail: str
    old: float | None = None
    new: float | None = None
    """Seconds, registers or bytes, for the kinds that have a number."""

    @property
    def regression(self) -> bool:
        return self.kind in _REGRESSIONS

    @property
    def title(self) -> str:
        return "slower, unconfirmed" if self.kind == "unconfirmed" else self.kind.replace("-", " ")

    @property
    def sentence(self) -> str:
        return f"{self.title} (cause: {self.cause}): {self.detail}"


class DeviceChange(msgspec.Struct, frozen=True):
    kind: Literal["driver", "joined", "gone"]
    fingerprint: str
    device: str
    detail: str


class Comparison(msgspec.Struct, frozen=True):
    against: str
    """The latest submission that it was compared with."""
    changes: tuple[Change, ...]
    devices: tuple[DeviceChange, ...]

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]

    @property
    def news(self) -> bool:
        """Whether anything is different for certain."""
        return bool(self.devices) or any(change.kind not in _NO_NEWS for change in self.changes)


def cause_of(old: Reading, new: Reading) -> Cause:
    source, driver = old.source != new.source, old.fingerprint != new.fingerprint
    return (
        "both" if source and driver else "source" if source else "driver" if driver else "neither"
    )
