"""One recorded program, and what became of it on each device that built it."""

from __future__ import annotations

import os
from dataclasses import dataclass

import msgspec

from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.sizes import Sizes
from clfarm.programs.snapshot import Snapshot


class Use(msgspec.Struct, frozen=True):
    """What an application did with a program on one kind of device.

    It names no version, so that a recording outlives a driver's upgrade.
    """

    platform: str
    device: str
    failed: bool = False
    sizes: Sizes = Sizes()

    @classmethod
    def on(cls, fingerprint: Fingerprint, *, failed: bool = False) -> Use:
        return cls(fingerprint.platform, fingerprint.device, failed)

    @property
    def kind(self) -> tuple[str, str]:
        return self.platform, self.device


@dataclass(frozen=True)
class Recorded:
    name: str
    snapshot: Snapshot
    uses: tuple[Use, ...]

    def with_sizes(self, sizes: Sizes) -> Recorded:
        uses = (msgspec.structs.replace(use, sizes=use.sizes | sizes) for use in self.uses)
        return Recorded(self.name, self.snapshot, tuple(uses))

    def updated(self, later: Recorded) -> Recorded:
        """Sizes add up; whether it fails on a device is as the later run found."""
        uses = {use.kind: use for use in self.uses}
        for use in later.uses:
            sizes = uses.get(use.kind, use).sizes | use.sizes
            uses[use.kind] = msgspec.structs.replace(use, sizes=sizes)
        return Recorded(self.name, self.snapshot, tuple(uses[kind] for kind in sorted(uses)))

    @property
    def labels(self) -> list[str]:
        """What to call each file, with nothing of where it lay."""
        return [f"{self.name}.cl", *map(os.path.basename, self.snapshot.paths[1:])]
