"""Making and cancelling submissions."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from clfarm.errors import AccessError, FarmError
from clfarm.programs.snapshot import Snapshot
from clfarm_farm.backend import results, submitting
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request
from clfarm_farm.projects.selection import Selection
from clfarm_farm.remote import messages
from clfarm_farm.server.api.queries import client_of
from clfarm_farm.server.context import Caller
from clfarm_farm.server.routes import Routes
from clfarm_farm.server.uploads import check_paths, program_of, snapshots_of, uploaded

routes = Routes()


class _SourcesNeededError(Exception):
    pass


class _Unsent(tuple[str, ...]):
    """The texts of a program that came without them. Submitting reads them before it queues."""

    def __getitem__(self, index: Any) -> NoReturn:
        raise _SourcesNeededError


@routes.post("/selections", "submit", most_bytes=64 * 2**10)
def select_devices(caller: Caller, body: Selection) -> messages.SelectionReply:
    """The devices that a submission with these `--device`, `--offline` and `--family` is for."""
    return messages.SelectionReply(client_of(caller).select(body), caller.server.most_request_bytes)


@routes.post("/submissions", "submit", most_bytes=None)
def submit(caller: Caller, body: messages.NewSubmission) -> messages.SubmissionReply:
    """Make a submission; or, if it lacks sources that must be compiled, say which."""
    if body.terms.nightly:
        raise AccessError("a token cannot submit nightly jobs", "leave out nightly")
    unsent = {
        one.id: Snapshot(one.id, program_of(one), _Unsent(), one.paths, one.notes)
        for one in body.without_sources
    }
    snapshots = unsent | snapshots_of(body.upload)
    requests = {
        one.fingerprint: [_request(sent, snapshots) for sent in one.requests]
        for one in body.devices
    }
    devices = _devices(caller, body.selection, list(requests))
    if needed := _needed(caller, devices, requests, fresh=body.terms.fresh):
        return messages.SubmissionReply(None, needed)
    try:
        submitted = submitting.submit(
            *(caller.farm, body.project, lambda fingerprint: requests[fingerprint.id], devices),
            *(body.terms, caller.submitter),
        )
    except _SourcesNeededError:
        # A build has left the index since it was judged.
        return messages.SubmissionReply(None, list(unsent))
    return messages.SubmissionReply(messages.ResultReply.of(submitted.result))


@routes.post("/cancellations", "submit", most_bytes=2**10)
def cancel(caller: Caller, body: messages.Cancellation) -> messages.CancellationReply:
    """Stop one of this token's submissions or builds, unless another submission wants it."""
    client, name = client_of(caller), caller.token.name
    if body.id.startswith("s"):
        allowed = results.find_submission(caller.farm, body.id).submitter == name
    else:
        # Nobody wants a build that has ended, and cancelling that changes nothing.
        wanted = caller.farm.jobs.is_wanted_by(name, body.id)
        allowed = wanted or not client.row(body.id).build.pending
    if not allowed:
        raise AccessError(
            f"token {name} did not submit {body.id}",
            "ask its submitter or the farm's owner to cancel it",
        )
    return messages.CancellationReply(**client.cancel(body.id))


def _request(sent: messages.SentRequest, snapshots: Mapping[str, Snapshot]) -> Request:
    snapshot = uploaded(snapshots, sent.program)
    paths = snapshot.paths if sent.paths is None else sent.paths
    check_paths(snapshot.id, snapshot.program, paths)
    snapshot = snapshot._replace(
        paths=paths, notes=snapshot.notes if sent.notes is None else sent.notes
    )
    return Request(sent.name, snapshot, sent.sizes, sent.trials, sent.expect_failure, sent.may_fail)


def _devices(caller: Caller, selection: Selection, names: Sequence[str]) -> list[Device]:
    """The farm's own records of them. A client only names them."""
    selected = {one.fingerprint.id: one for one in client_of(caller).select(selection)}
    for name in names:
        if name not in selected:
            raise FarmError(
                f"the farm has no device {name[:8]} among those selected",
                "submit again, as its devices may have changed",
            )
    return [selected[name] for name in names]


def _needed(
    caller: Caller, devices: Sequence[Device], requests: Mapping[str, list[Request]], *, fresh: bool
) -> list[str]:
    needed = []
    for device in devices:
        own = requests[device.fingerprint.id]
        unsent = [one for one in own if isinstance(one.snapshot.texts, _Unsent)]
        found = caller.farm.index.judged(unsent, device)
        needed += [one.snapshot.id for one, _, verdict in found if fresh or not verdict.reusable]
    return list(dict.fromkeys(needed))
