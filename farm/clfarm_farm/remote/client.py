"""The client of a farm for someone who has only a server's URL and a token."""

from collections.abc import Callable, Sequence

from msgspec.structs import asdict, astuple

from clfarm.binaries.server.address import ServerAddress
from clfarm.errors import AccessError
from clfarm_farm.backend import waiting
from clfarm_farm.backend.build_feed import BuildUpdate
from clfarm_farm.backend.fleet import Member
from clfarm_farm.backend.results import check_id
from clfarm_farm.backend.status import Status
from clfarm_farm.backend.submitting import Submitted
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.request import Terms
from clfarm_farm.builds.result import Disagreement, Result, Row
from clfarm_farm.builds.wording import log_text
from clfarm_farm.projects.project import Project
from clfarm_farm.projects.selection import Selection
from clfarm_farm.remote import messages
from clfarm_farm.remote.retrying_connection import RetryingConnection
from clfarm_farm.remote.submitting import send_submission


class RemoteClient:
    """A `FarmClient`. The server answers each request with `Client`, so the two agree."""

    def __init__(self, address: ServerAddress, on_note: Callable[[str], None]) -> None:
        self._connection, self._note = RetryingConnection(address), on_note

    def token(self) -> messages.TokenReply:
        return self._connection.ask("/token", messages.TokenReply)

    def devices(self) -> list[Member]:
        reply = self._connection.ask("/devices", messages.DeviceList)
        return [Member(*astuple(one)) for one in reply.devices]

    def retire(self, start: str) -> None:
        raise AccessError(
            "a token cannot retire a device",
            "ask the farm's owner to retire it, or set CLFARM_REDIS_URL and CLFARM_S3_URL",
        )

    def status(self) -> Status:
        return self._connection.ask("/status", Status)

    def submit(
        self,
        project: Project,
        terms: Terms,
        wanted: Sequence[str] = (),
        offline: Sequence[str] = (),
        families: Sequence[str] = (),
    ) -> Submitted:
        selection = Selection.of(project, wanted, offline, families)
        result = send_submission(self._connection, project, selection, terms, self._note)
        return Submitted(result, {})

    def wait(
        self, submitted: Submitted, patience: float, on_change: Callable[[Result], None]
    ) -> Result:
        feed = _ServerFeed(self._connection)
        return waiting.follow(feed, submitted.result, patience, on_change, self._note)

    def away(self, result: Result) -> dict[str, str]:
        members = self.devices() if result.pending else []
        return waiting.without_workers(
            (one for member in members for one in member.workers), result
        )

    def result(self, submission_id: str) -> Result:
        target = f"/submissions/{check_id(submission_id, 's')}"
        return self._connection.ask(target, messages.ResultReply).result()

    def row(self, build_id: str) -> Row:
        target = f"/builds/{check_id(build_id, 'b')}"
        return Row(*astuple(self._connection.ask(target, messages.RowReply)))

    def binary(self, build: Build) -> bytes:
        return self._connection.fetch(f"/builds/{build.id}/binary")

    def log(self, build: Build) -> tuple[bytes, str]:
        data = self._connection.fetch(f"/builds/{build.id}/log") if build.log else b""
        return data, log_text(data, build.paths)

    def disagreements(self, result: Result) -> list[Disagreement]:
        if sum(len(row.trials()) for row in result.rows) < 2:
            return []
        target = f"/submissions/{result.submission.id}/disagreements"
        reply = self._connection.ask(target, messages.DisagreementList)
        for text in reply.notes:
            self._note(text)
        return [Disagreement(*astuple(one)) for one in reply.disagreements]

    def cancel(self, identifier: str) -> dict[str, list[str]]:
        body = messages.Cancellation(check_id(identifier))
        return asdict(self._connection.ask("/cancellations", messages.CancellationReply, body))


class _ServerFeed:
    """Each query says all that the waiter knows, so any of a farm's servers can answer it."""

    def __init__(self, connection: RetryingConnection) -> None:
        self._connection, self._started = connection, False

    def update(self, result: Result) -> BuildUpdate:
        query, self._started = messages.UpdateQuery.of(result, wait=self._started), True
        target = f"/submissions/{result.submission.id}/updates"
        return self._connection.ask(target, BuildUpdate, query)

    def close(self) -> None:
        self._started = False
