"""The program and the device that a lookup is for."""

from collections.abc import Mapping
from typing import NamedTuple

from clfarm import settings
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.snapshot import Snapshot


class WantedBinary(NamedTuple):
    name: str
    snapshot: Snapshot
    here: Fingerprint
    environ: Mapping[str, str]
    """The application's."""
    renewal: bool = False
    """It was fetched before, and the question is whether there is a better binary now."""

    def known_family(self) -> str | None:
        """Empty if no family may serve the device; None if only its driver could tell."""
        from clfarm.binaries.check.saved_checks import own_family
        from clfarm.devices.family import rules_of

        if not rules_of(self.here) or not settings.enabled("families", default=True):
            return ""
        return own_family(self.here)

    def family(self) -> str:
        """The first time, a child process may have to ask the driver."""
        if (known := self.known_family()) is not None:
            return known
        from clfarm.binaries.check.runner import identify

        return identify(self.here, self.environ)
