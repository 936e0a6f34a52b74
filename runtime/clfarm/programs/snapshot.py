"""A program with its texts."""

from collections.abc import Mapping
from typing import NamedTuple

from clfarm.programs import options
from clfarm.programs.program import Program


class Snapshot(NamedTuple):
    id: str
    program: Program
    texts: tuple[str, ...]
    """As `exact_text` gives them."""
    paths: tuple[str, ...] = ()
    """What the user calls each file. This and what follows are no part of the id."""
    notes: tuple[str, ...] = ()
    aliases: Mapping[str, str] = {}
    """For a call, the folder that each alias stands for on this machine."""
    ignored_case: bool = False
    """Whether an include found a file only by ignoring letter case."""

    @property
    def needs_folder(self) -> bool:
        main = self.program.files[0]
        prelude = options.for_driver(self.program.options)[1]
        return bool(main.includes or self.program.widened or prelude)
