"""What a user asks the farm to build."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.sizes import Sizes
from clfarm.programs.snapshot import Snapshot
from clfarm_farm.builds.trial import Trial

DEFAULT_TIMEOUT = 2 * 3600.0


@dataclass(frozen=True)
class Request:
    """One program for one device."""

    name: str
    snapshot: Snapshot
    sizes: Sizes = field(default_factory=Sizes)
    trials: tuple[Trial, ...] = ()
    expect_failure: bool = False
    """A compile error is then the right result, and a success is only mentioned."""
    may_fail: bool = False
    """A compile error is then a warning: the program was generated for another device."""


Requests = Callable[[Fingerprint], Sequence[Request]]
"""The programs for a device. Options can differ by device, and then so do the ids."""


class Terms(msgspec.Struct, frozen=True):
    """How the builds of a submission are to be run."""

    timeout: Annotated[float, msgspec.Meta(gt=0)] = DEFAULT_TIMEOUT
    memory: Annotated[int, msgspec.Meta(gt=0)] | None = None
    """Bytes; without it, the worker's own limit holds."""
    rebuild: bool = False
    repeat: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1
    """With more than one, the builds run with nothing else compiling on their machine."""
    nightly: bool = False
    """Such jobs wait behind all others."""

    @property
    def fresh(self) -> bool:
        """Whether to compile even if the index has the build."""
        return self.rebuild or self.repeat > 1
