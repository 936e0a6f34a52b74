"""Sending a submission, with the sources of only those programs that the farm must compile."""

from collections.abc import Callable, Mapping

import msgspec

from clfarm.binaries.server.messages import SentProgram, Upload
from clfarm.errors import FarmError, LimitError
from clfarm.programs.snapshot import Snapshot
from clfarm.text import storable
from clfarm.units import format_bytes
from clfarm_farm.builds.request import Request, Terms
from clfarm_farm.builds.result import Result
from clfarm_farm.projects.project import Project
from clfarm_farm.projects.selection import Selection
from clfarm_farm.remote.messages import (
    DeviceRequests,
    NewSubmission,
    SelectionReply,
    SentRequest,
    SubmissionReply,
)
from clfarm_farm.remote.retrying_connection import RetryingConnection


def send_submission(
    connection: RetryingConnection,
    project: Project,
    selection: Selection,
    terms: Terms,
    on_note: Callable[[str], None],
) -> Result:
    """The devices come first, as a project's programs can differ by device."""
    selection = Selection(
        *([*map(storable, texts)] for texts in msgspec.structs.astuple(selection))
    )
    chosen = connection.ask("/selections", SelectionReply, selection)
    for warning in selection.warnings(project, chosen.devices):
        on_note(warning)
    requests = {one.fingerprint.id: project.requests(one.fingerprint) for one in chosen.devices}
    snapshots = {one.snapshot.id: one.snapshot for own in requests.values() for one in own}
    devices = [
        DeviceRequests(name, [_sent(one, snapshots) for one in own])
        for name, own in requests.items()
    ]
    needed = set(snapshots if terms.fresh else ())
    while True:
        upload = Upload.of(one for one in snapshots.values() if one.id in needed)
        others = [_without_sources(one) for one in snapshots.values() if one.id not in needed]
        body = NewSubmission(storable(project.name), selection, devices, upload, others, terms)
        _check_size(body, chosen.most_request_bytes)
        reply = connection.ask("/submissions", SubmissionReply, body, retry=False)
        if reply.result:
            return reply.result.result()
        if needed.issuperset(reply.needed):
            raise FarmError(
                "the server keeps asking for sources that were already sent",
                "upgrade clfarm on this machine",
            )
        needed.update(reply.needed)


def _sent(request: Request, snapshots: Mapping[str, Snapshot]) -> SentRequest:
    own, sent = request.snapshot, snapshots[request.snapshot.id]
    return SentRequest(
        *(request.name, own.id, request.sizes, request.trials),
        *(request.expect_failure, request.may_fail),
        paths=None if own.paths == sent.paths else tuple(map(storable, own.paths)),
        notes=None if own.notes == sent.notes else own.notes,
    )


def _without_sources(snapshot: Snapshot) -> SentProgram:
    return Upload.of([snapshot._replace(texts=())]).programs[0]


def _check_size(body: NewSubmission, most: int) -> None:
    """The server would refuse it too, but only after the whole upload, and without its size."""
    if (size := len(msgspec.json.encode(body))) > most:
        raise LimitError(
            f"this submission takes {format_bytes(size)} to send,"
            f" over the server's limit of {format_bytes(most)}",
            "submit fewer programs at a time, or ask the farm's owner to raise"
            " clfarm serve --max-request",
        )
