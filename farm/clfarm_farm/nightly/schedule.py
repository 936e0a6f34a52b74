"""A schedule. It alone says where results go, so that no commit can send them elsewhere."""

import datetime as dt
import posixpath
import re
from collections.abc import Sequence
from typing import Annotated, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from clfarm.errors import InputError
from clfarm.records import Record
from clfarm_farm.builds.ids import is_id
from clfarm_farm.nightly.repository import Repository
from clfarm_farm.nightly.webhook import check_webhook
from clfarm_farm.projects.project_file import FILE_NAME

DEFAULT_KEEP = 90
_NAME = r"[A-Za-z0-9][\w.-]{0,63}"


class Publishing(msgspec.Struct, frozen=True):
    project: str
    """The name that the releases go by; the one in clfarm.toml does not count."""
    kinds: tuple[str, ...]
    """The kinds of device whose binaries are signed."""
    to: str | None = None
    url: str | None = None
    """Without these two, kept releases are extended, and no new one is made."""

    @classmethod
    def of(cls, project: str, kinds: Sequence[str], to: str | None, url: str | None) -> Self | None:
        if not kinds and to is None and url is None:
            return None
        from clfarm_farm.releases.destination import check_public_url, open_destination

        if not kinds or not all(kind.strip() for kind in kinds):
            raise InputError(
                "--sign-for is missing or empty", "name the kinds of device to publish for, or all"
            )
        if to is not None and url is not None:
            check_public_url(url)
            to = open_destination(to).url
        elif (to, url) != (None, None):
            raise InputError("--publish-to and --publish-url go together", "give both")
        return cls(project, tuple(kind.strip() for kind in kinds), to, url)


class Schedule(Record, frozen=True):
    name: str
    repository: Repository
    at: dt.time
    zone: str
    created: float
    file: str = FILE_NAME
    keep: Annotated[int, msgspec.Meta(ge=1)] = DEFAULT_KEEP
    """How many runs."""
    webhook: str | None = None
    publishing: Publishing | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        _zone(self.zone)
        if posixpath.isabs(self.file) or posixpath.normpath(self.file).split("/")[0] in (".", ".."):
            raise InputError(
                f"{self.file!r} is not a file in the repository",
                f"give one such as gpu/{FILE_NAME}",
            )
        if self.webhook is not None:
            check_webhook(self.webhook)

    def last_due(self, now: float) -> float | None:
        """The latest time that it was to run, if there has been one since it was made."""
        last = max(time for time in self._times_around(now) if time <= now)
        return last if last > self.created else None

    def next_due(self, now: float) -> float:
        return min(time for time in self._times_around(now) if time > now)

    def local(self, time: float) -> str:
        return dt.datetime.fromtimestamp(time, _zone(self.zone)).strftime("%Y-%m-%d %H:%M")

    def _times_around(self, now: float) -> list[float]:
        """One for each date. A time that comes twice is the first; a skipped one is late."""
        zone = _zone(self.zone)
        today = dt.datetime.fromtimestamp(now, zone).date()
        days = (today + dt.timedelta(days) for days in range(-2, 3))
        return [dt.datetime.combine(day, self.at, zone).timestamp() for day in days]


def check_name(name: str) -> str:
    # `clfarm report` takes either an id or a name, so no name may look like an id.
    if not re.fullmatch(_NAME, name, re.ASCII) or is_id(name):
        raise InputError(
            f"{name!r} is not a schedule's name", "use up to 64 letters, digits, '.', '_' and '-'"
        )
    return name


def parse_time(text: str) -> dt.time:
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", text.strip())
    if not match:
        raise InputError(f"{text!r} is not a time of day", "write one such as 02:30 or 23:00")
    return dt.time(int(match[1]), int(match[2]), int(match[3] or 0))


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InputError(
            f"{name!r} is not a time zone", "write one such as Europe/Berlin or UTC"
        ) from error
