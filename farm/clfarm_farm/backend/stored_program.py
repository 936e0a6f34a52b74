"""A program as it is stored, and the check of one that is read."""

import re
from typing import Self

import msgspec

from clfarm.errors import DamagedError
from clfarm.programs import limits, options
from clfarm.programs.portable_layout import is_plain_name
from clfarm.programs.program import NEWEST_VERSION, Program
from clfarm.records import Record


class StoredProgram(Record, frozen=True):
    """Its format is the program's version."""

    newest = NEWEST_VERSION
    program: Program

    @classmethod
    def of(cls, program: Program) -> Self:
        return cls(program, format=program.version)

    def encode(self) -> bytes:
        return msgspec.json.encode({"program": self.program.stored(), "format": self.format})

    def checked(self, program_id: str) -> Program:
        """The program, if it is the one named and every number and name in it is in bounds."""
        program = self.program
        if not (program.identify() == program_id and _in_bounds(program) and _calls_fit(program)):
            raise DamagedError(f"program {program_id[:12]} is damaged", "submit it again")
        # A call has options of its own, which a worker checks before it compiles.
        if not program.call:
            options.check(program.options)
        return program


def _in_bounds(program: Program) -> bool:
    tables = (program.search, *program.scopes)
    numbers = [n for file in program.files for n in file.includes if n is not None]
    numbers += [number for table in tables for number in table.values()]
    return (
        1 <= program.version <= NEWEST_VERSION
        # The id of version 1 does not cover these.
        and (program.version > 1 or not (program.names or program.call))
        and 0 < len(program.files) <= limits.FILES
        and len(program.names) in (0, len(program.files))
        and all(0 <= number < len(program.files) for number in numbers)
        and all(is_plain_name(name) for table in tables for name in table)
        and all(re.fullmatch("[0-9a-f]{64}", file.sha256) for file in program.files)
        and all(f.scope is None or 0 <= f.scope < len(program.scopes) for f in program.files)
    )


def _calls_fit(program: Program) -> bool:
    """Whether each call that it has, if any, is well formed."""
    hashes = {file.sha256 for file in program.files}
    calls = program.call.walk() if program.call else ()
    return all(call.is_well_formed(hashes) for call in calls)
