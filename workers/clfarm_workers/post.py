"""What passes between the supervisor and the process of one station."""

import msgspec

from clfarm_workers.station import Station

DRIVER_CHANGED = 75
"""The exit status that asks the supervisor to look at the devices again."""


class Post(msgspec.Struct, frozen=True):
    """It holds no secret, so it can lie in a file."""

    station: Station
    worker: str
    supervisor: int
    folder: str
    slots: int
    memory: int
    lease_seconds: float

    @property
    def threads(self) -> int:
        """More than the slots, so that one build compiles while another uploads."""
        return self.slots + 1 + self.slots // 4
