"""What a command can ask of a farm both with its credentials and through a server."""

from collections.abc import Callable, Sequence
from typing import Protocol

from clfarm_farm.backend.fleet import Member
from clfarm_farm.backend.status import Status
from clfarm_farm.backend.submitting import Submitted
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.request import Terms
from clfarm_farm.builds.result import Disagreement, Result, Row
from clfarm_farm.projects.project import Project


class FarmClient(Protocol):
    """`Client` says what each method does."""

    def devices(self) -> list[Member]: ...

    def retire(self, start: str) -> None: ...

    def status(self) -> Status: ...

    def submit(
        self,
        project: Project,
        terms: Terms,
        wanted: Sequence[str] = (),
        offline: Sequence[str] = (),
        families: Sequence[str] = (),
    ) -> Submitted: ...

    def wait(
        self, submitted: Submitted, patience: float, on_change: Callable[[Result], None]
    ) -> Result: ...

    def away(self, result: Result) -> dict[str, str]: ...

    def result(self, submission_id: str) -> Result: ...

    def row(self, build_id: str) -> Row: ...

    def binary(self, build: Build) -> bytes: ...

    def log(self, build: Build) -> tuple[bytes, str]: ...

    def disagreements(self, result: Result) -> list[Disagreement]: ...

    def cancel(self, identifier: str) -> dict[str, list[str]]: ...
