"""Which of two builds is the better."""

from collections.abc import Sequence
from typing import NamedTuple, Self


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
