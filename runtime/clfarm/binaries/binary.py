"""A binary, and what is known of it."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from clfarm.devices.drivers import Driver
from clfarm.hashing import sha256
from clfarm.programs.summary import Summary

if TYPE_CHECKING:
    from clfarm.binaries.kernel_interface import Interface
    from clfarm.binaries.quality import Quality

Macros = Mapping[str, Mapping[str, str | None]]
"""By `-cl-std`, the expansions of predefined macros; None for one that is not defined."""
_NO_CODE = sha256(b"")


class Binary(NamedTuple):
    code: bytes
    """What `clCreateProgramWithBinary` takes."""
    extras: bytes = b""
    """What the driver's module must put in place before a launch."""


def prepare(binaries: Sequence[Binary], driver: Driver) -> list[bytes]:
    """Put their extras in place for this process, and return their code."""
    for binary in binaries:
        if binary.extras:
            driver.prepare(binary.extras, os.environ)
    return [binary.code for binary in binaries]


def still_unfinished(reason: str | None) -> str | None:
    """Earlier releases stored a PoCL binary with no local sizes as unfinished."""
    return None if reason and reason.startswith("PoCL compiles each local size") else reason


class Label(NamedTuple):
    """What an installed file, or a release's index, says of a binary."""

    name: str
    summary: Summary
    seconds: float
    """How long an application's first run would have waited for the compiler."""
    sha256: str = _NO_CODE
    """Of the binary's code, as in the build."""
    unfinished: str | None = None
    """Why a first launch will still compile, and what to do about it."""
    failed: bool = False
    """Marks a program that does not compile and is not meant to, such as a probe.

    The application gets the error from its own driver, and `CLFARM_REQUIRE_PREBUILT` lets it.
    """
    log: str = ""
    """The build log, with nothing of where the worker kept the files."""
    finishing: int = 1
    launches: Sequence[str] | None = None
    finishing_refused: bool = False
    interface: "Interface" = ()
    macros: Macros | None = None
    """The builder's values of those that the program can see. Without them it serves no family."""

    @property
    def quality(self) -> "Quality":
        from clfarm.binaries.quality import Quality

        compiled, finished = not self.failed, not self.unfinished
        return Quality(self.finishing, compiled, finished, self.launches, self.finishing_refused)

    def is_of_same_build(self, other: Self) -> bool:
        """The code alone does not tell, since Mesa's extras differ with the trials."""
        ours, theirs = ((one.sha256, one.seconds, one.finishing) for one in (self, other))
        return ours == theirs
