"""A schedule's history in S3: each run's record, with its readings and reports beside it."""

import contextlib
import datetime as dt
import gzip
import zlib
from collections.abc import Iterator

from clfarm.errors import DamagedError
from clfarm.records import Id, Record, decode
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.parallel_requests import in_parallel
from clfarm_farm.nightly.repository import Commit
from clfarm_farm.nightly.schedule import check_name
from clfarm_farm.reports.changes import Comparison
from clfarm_farm.reports.readings import Readings
from clfarm_farm.reports.report import ReportVerdict

_REMEMBERED = 30
"""How many runs a comparison and a chart look back on."""


class Run(Record, frozen=True):
    schedule: str
    started: float
    scheduled: bool
    """Whether a scheduler fired it."""
    repository: str
    ref: str
    commit: Commit | None = None
    submissions: tuple[Id, ...] = ()
    """The night's own comes first, then any repeat."""
    obstacles: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    comparison: Comparison | None = None
    verdict: ReportVerdict = "incomplete"
    headline: str = ""
    release: str | None = None
    unpublished: str | None = None
    """Why publishing it failed."""

    @property
    def id(self) -> str:
        return run_id(self.started)


def run_id(started: float) -> str:
    return dt.datetime.fromtimestamp(started, dt.UTC).strftime("%Y%m%d-%H%M%S-%f")


class Runs:
    def __init__(self, farm: Farm, name: str) -> None:
        self._bucket = farm.store.nights(check_name(name))

    def newest_first(self, since: float = 0.0) -> Iterator[Run]:
        """A damaged record is passed over."""
        for identifier in reversed(self._ids("json")):
            if identifier < run_id(since):
                return
            with contextlib.suppress(DamagedError):
                if data := self._bucket.get(f"{identifier}.json"):
                    yield decode(Run, data)

    def latest(self) -> Run | None:
        return next(self.newest_first(), None)

    def readings_before(self, run: Run) -> list[Readings]:
        """The oldest first. Those of a run that died before its record was written do not count."""
        whole = set(self._ids("json")).intersection(self._ids("readings"))
        ids = sorted(identifier for identifier in whole if identifier < run.id)
        return list(filter(None, in_parallel(self._readings, ids[-_REMEMBERED:])))

    def put(self, run: Run) -> None:
        self.put_beside(run, "json", run.encode())

    def put_readings(self, run: Run, readings: Readings) -> None:
        self.put_beside(run, "readings", gzip.compress(readings.encode(), 6))

    def put_beside(self, run: Run, ending: str, data: bytes) -> None:
        self._bucket.put(f"{run.id}.{ending}", data)

    def page(self, run: Run) -> str:
        return f"{self._bucket.url}/{run.id}.html"

    def prune(self, keep: int) -> None:
        """Two runs stay besides: the next comparison's, and the proof that tonight's has fired."""
        ids = self._ids("json")
        kept = {*ids[-keep:], *self._ids("readings")[-1:]}
        if len(kept) < len(ids):
            fired = next((run for run in self.newest_first() if run.scheduled), None)
            self._delete_but(kept | {fired.id} if fired else kept)

    def clear(self) -> int:
        count = len(self._ids("json"))
        self._delete_but(set())
        return count

    def _delete_but(self, kept: set[str]) -> None:
        keys = [".".join(file) for file in self._files() if file[0] not in kept]
        in_parallel(self._bucket.delete, keys)

    def _ids(self, wanted: str) -> list[str]:
        return sorted(identifier for identifier, ending in self._files() if ending == wanted)

    def _files(self) -> list[tuple[str, str]]:
        return [item.key.partition(".")[::2] for item in self._bucket.list("")]

    def _readings(self, identifier: str) -> Readings | None:
        data = self._bucket.get(f"{identifier}.readings")
        with contextlib.suppress(DamagedError, gzip.BadGzipFile, EOFError, zlib.error):
            return decode(Readings, gzip.decompress(data or b""))
        return None
