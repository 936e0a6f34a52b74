"""What becomes of a run's programs once they are built: their launches, and copies of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from clfarm.binaries.lookup_log import Lookup
from clfarm.devices import drivers
from clfarm.intercept.build_call import BuildCall
from clfarm.intercept.stats import Stats
from clfarm.programs.program import sha256

if TYPE_CHECKING:
    from clfarm.intercept.recorder import Built, Recorder

Handle = tuple[int, bytes]
"""A process, and the address of one of its programs."""
# Each new shape of launch costs the application a message.
_MOST_LAUNCHES = 256


@dataclass
class _Program:
    lookups: Sequence[Lookup]
    recorded: Built | None
    launches: int = 0


class BuiltPrograms:
    def __init__(self, stats: Stats, recorder: Recorder | None) -> None:
        self._stats, self._recorder = stats, recorder
        self._by_handle: dict[Handle, _Program] = {}
        self._by_code: dict[str, _Program] = {}

    def add(
        self, handle: Handle, call: BuildCall, outcome: bytes, lookups: Sequence[Lookup]
    ) -> None:
        recorded = self._recorder.built(call, outcome) if self._recorder else None
        self._by_handle[handle] = _Program(lookups, recorded)
        if outcome == b"built" and all(lookup.expected_failure for lookup in lookups):
            self._stats.compiled.append(
                f"{call.name} is installed as an expected failure, but compiles here;"
                " record and submit it again"
            )

    def taken(self, handle: Handle, codes: Sequence[bytes]) -> None:
        """The application has these binaries of a program, or can ask for them."""
        if program := self._by_handle.get(handle):
            self._by_code.update(dict.fromkeys(map(sha256, filter(None, codes)), program))

    def copied(self, handle: Handle, platform: str, codes: Sequence[bytes]) -> None:
        """The application has made a program from binaries."""
        known = [self._by_code.get(sha256(code)) for code in codes]
        if known[0] and all(known):
            self._by_handle[handle] = known[0]
            return
        self._by_handle.pop(handle, None)
        self._stats.own_binaries.append(all(map(drivers.recognise(platform).is_finished, codes)))

    def launched(self, handle: Handle, kernel: str, local: str, whole: str, offset: str) -> bool:
        """Whether the program's further launches are of interest."""
        if not (program := self._by_handle.get(handle)):
            return False
        sized = [lookup for lookup in program.lookups if lookup.launches is not None]
        for lookup in sized:
            self._account(lookup, kernel, local, bool(offset))
        if self._recorder and program.recorded:
            self._recorder.launched(program.recorded, kernel, local, whole, offset)
            return True
        program.launches += 1
        return bool(sized) and program.launches < _MOST_LAUNCHES

    def _account(self, lookup: Lookup, kernel: str, local: str, offset: bool) -> None:
        """Which size the driver picks, where the application names none, is not known."""
        size = local.removesuffix("x1").removesuffix("x1")
        launch = f"{kernel} {size}{' offset' * offset}" if local else kernel
        if launch in (lookup.launches or ()):
            return
        what = f"{kernel} at local size {size}{', with an offset,' * offset}" if local else kernel
        if lookup.generic:
            self._stats.generic.append(f"{what} ran generic code on {lookup.device}")
        else:
            self._stats.compiled.append(
                f"{what} was compiled at its launch on {lookup.device}; record and submit it again"
            )
