"""What the benchmark must know to run an application, and to compare two of its runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.user import User


class ApplicationError(Exception):
    """One application cannot be measured, or failed a check. The others still run."""


@dataclass(frozen=True)
class Setup:
    """What an application is given to prepare its workloads."""

    user: User
    """Has the driver, and a working folder for this application's inputs."""
    venv: Path | None


@dataclass(frozen=True)
class Workload:
    command: Sequence[object]
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: Path | None = None
    """Where the command must start, if not in the user's working folder."""
    output: Path | None = None
    """A file that the command writes. Its hash is then the result, in place of stdout."""
    check: Callable[[str], None] = lambda stdout: None
    """Raises `ApplicationError` if stdout shows that the work was not done as intended."""
    variant: str = ""
    """Names a workload that is never recorded, and is served from the first one's recording."""
