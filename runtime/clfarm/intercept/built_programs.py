"""What becomes of a run's programs once they are built: their launches, and copies of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from clfarm.binaries.lookup_log import Lookup
from clfarm.devices.drivers import Driver
from clfarm.hashing import sha256
from clfarm.intercept.build_call import BuildCall
from clfarm.intercept.stats import Stats
from clfarm.programs.launch_names import MOST_WATCHED, launch_name, short_size

if TYPE_CHECKING:
    from clfarm.binaries.fetch.launch_report import LaunchReport
    from clfarm.intercept.recorder import Built, Recorder

Handle = tuple[int, bytes]
"""A process, and the address of one of its programs."""


@dataclass
class BuiltProgram:
    lookups: Sequence[Lookup]
    recorded: Built | None
    token: bytes
    """What a link calls it, if it is an object or a library."""
    reports: Sequence[LaunchReport] = ()
    launches: int = 0

    @property
    def generic(self) -> bool:
        return any(lookup.generic for lookup in self.lookups)


class BuiltPrograms:
    def __init__(self, stats: Stats, recorder: Recorder | None) -> None:
        self._stats, self._recorder = stats, recorder
        self._by_handle: dict[Handle, BuiltProgram] = {}
        self._by_code: dict[str, BuiltProgram] = {}
        self._may_compile: dict[object, BuildCall] = {}
        """The hits that have no generic code, on a driver that compiles for each local size."""

    def add(
        self,
        handle: Handle,
        call: BuildCall,
        outcome: bytes,
        lookups: Sequence[Lookup],
        token: bytes = b"",
        reports: Sequence[LaunchReport] = (),
    ) -> None:
        recorded = self._recorder.built(call, outcome) if self._recorder else None
        self._by_handle[handle] = BuiltProgram(lookups, recorded, token, reports)
        if outcome == b"built" and all(lookup.expected_failure for lookup in lookups):
            self._stats.compiled.append(
                f"{call.name} is installed as an expected failure, but compiles here;"
                " record and submit it again"
            )
        for lookup in lookups:
            promised = lookup.hit and not lookup.unfinished and not lookup.generic
            if promised and call.devices.driver.specialises:
                self._may_compile[lookup.program_id, *call.devices.environ.items()] = call

    def taken(self, handle: Handle, codes: Sequence[bytes]) -> None:
        """The application has these binaries of a program, or can ask for them."""
        if program := self._by_handle.get(handle):
            self._by_code.update(dict.fromkeys(map(sha256, filter(None, codes)), program))

    def original(self, driver: Driver, codes: Sequence[bytes]) -> BuiltProgram | None:
        """The program that these binaries came from. Others are counted as the application's."""
        known = [self._by_code.get(sha256(code)) for code in codes]
        if all(known):
            return known[0]
        self._stats.own_binaries.append(all(map(driver.is_finished, codes)))
        return None

    def copied(self, handle: Handle, original: BuiltProgram | None) -> None:
        """The application has made a program from binaries."""
        if original:
            self._by_handle[handle] = original
        else:
            self._by_handle.pop(handle, None)

    def launched(self, handle: Handle, kernel: str, local: str, whole: str, offset: str) -> bool:
        """Whether the program's further launches are of interest."""
        if not (program := self._by_handle.get(handle)):
            return False
        # Which size the driver picks, where the application names none, is not known.
        if size := short_size(local):
            self._note_generic(program, kernel, size, bool(offset))
        wanted = [report.launched(kernel, local, whole, offset) for report in program.reports]
        if self._recorder and program.recorded:
            self._recorder.launched(program.recorded, kernel, local, whole, offset)
            return True
        program.launches += 1
        return any(wanted) or (program.generic and program.launches < MOST_WATCHED)

    def finish(self) -> None:
        """Count what launches compiled, which the driver's cache now shows."""
        for call in self._may_compile.values():
            driver, environ = call.devices.driver, call.devices.environ
            for lookup, binary, *_ in call.answers(may_fetch=False):
                code = binary.code if binary else b""
                self._stats.compiled += (
                    f"{what} on {lookup.device}; record and submit it again"
                    for what in driver.compiled_at_launch(code, environ, self._stats.started)
                )

    def _note_generic(self, program: BuiltProgram, kernel: str, size: str, offset: bool) -> None:
        launch = launch_name(kernel, size, offset=offset)
        what = f"{kernel} at local size {size}{', with an offset,' * offset}"
        for lookup in program.lookups:
            if lookup.generic and lookup.launches is not None and launch not in lookup.launches:
                self._stats.generic.append(f"{what} ran generic code on {lookup.device}")
