"""What an install did for one device."""

from __future__ import annotations

from dataclasses import dataclass, field

from clfarm.fingerprint import Fingerprint
from clfarm.runtime.folder import Label


@dataclass
class Installation:
    fingerprint: Fingerprint
    installed: list[str] = field(default_factory=list)
    """The names of the programs whose binaries were written now."""
    present: list[str] = field(default_factory=list)
    """Those that were there already."""
    missing: dict[str, str] = field(default_factory=dict)
    """Those that an application will still compile, each with the reason."""
    unfinished: dict[str, str] = field(default_factory=dict)
    """Those that will still compile at their first launch, each with the reason."""
    seconds_saved: float = 0.0

    def add(self, name: str, label: Label, *, new: bool) -> None:
        (self.installed if new else self.present).append(name)
        self.missing.pop(name, None)
        self.seconds_saved += label.seconds
        if label.unfinished:
            self.unfinished[name] = label.unfinished


def no_match(fingerprint: Fingerprint, offered: list[Fingerprint]) -> str:
    """Why none of the offered fingerprints fits, by the fields of the nearest."""
    alike = [other for other in offered if other.platform == fingerprint.platform]
    if not alike:
        devices = ", ".join(sorted({other.device for other in offered})) or "no device"
        return f"nothing is built for platform {fingerprint.platform}, only for {devices}"
    nearest = min((fingerprint.differences(other) for other in alike), key=len)
    return "; ".join(nearest)
