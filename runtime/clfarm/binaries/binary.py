"""A binary, what is known of it, and which of two is the better."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from clfarm.binaries.interface import Interface
from clfarm.programs.summary import Summary

Macros = Mapping[str, Mapping[str, str | None]]
"""By `-cl-std`, the expansions of predefined macros; None for one that is not defined."""


class Binary(NamedTuple):
    code: bytes
    """What `clCreateProgramWithBinary` takes."""
    extras: bytes = b""
    """What the driver's module must put in place before a launch."""


class Quality(NamedTuple):
    """How well a build serves. The index, releases and installed folders all compare by this."""

    finishing: int
    """The version of the builder, in its driver's module."""
    compiled: bool
    finished: bool
    launches: Sequence[str] | None
    """The launches that it has code for, where that depends on the launch and is known."""
    finishing_refused: bool
    """It is the driver's plain binary, which passed a trial that the finished one did not."""

    def is_worse_than(self, other: Self) -> bool:
        if (self.finishing, self.compiled) != (other.finishing, other.compiled):
            return (self.finishing, self.compiled) < (other.finishing, other.compiled)
        if self.finishing_refused:
            return False
        if self.launches is not None and other.launches is not None:
            ours, theirs = set(self.launches), set(other.launches)
            # "Finished" is only for what was asked, so a binary that has more need not be.
            if ours < theirs or ours > theirs:
                return ours < theirs
        return other.finished and not self.finished


def still_unfinished(reason: str | None) -> str | None:
    """Earlier releases stored a PoCL binary with no local sizes as unfinished."""
    return None if reason and reason.startswith("PoCL compiles each local size") else reason


class Label(NamedTuple):
    """What an installed file, or a release's index, says of a binary."""

    name: str
    summary: Summary
    seconds: float
    """How long an application's first run would have waited for the compiler."""
    sha256: str = hashlib.sha256().hexdigest()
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
    interface: Interface = ()
    macros: Macros | None = None
    """The builder's values of those that the program can see. Without them it serves no family."""

    @property
    def quality(self) -> Quality:
        compiled, finished = not self.failed, not self.unfinished
        return Quality(self.finishing, compiled, finished, self.launches, self.finishing_refused)

    def is_of_same_build(self, other: Self) -> bool:
        """The code alone does not tell, since Mesa's extras differ with the trials."""
        ours, theirs = ((one.sha256, one.seconds, one.finishing) for one in (self, other))
        return ours == theirs
