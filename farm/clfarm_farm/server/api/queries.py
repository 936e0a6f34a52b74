"""What `show`, `logs`, `devices` and `status` read."""

from collections.abc import Callable

from clfarm.hashing import sha256
from clfarm_farm.backend.status import Status
from clfarm_farm.builds.ids import BuildId, SubmissionId
from clfarm_farm.client import Client
from clfarm_farm.remote import messages
from clfarm_farm.server.context import Caller
from clfarm_farm.server.routes import Download, Routes

routes = Routes()


def client_of(caller: Caller, on_note: Callable[[str], None] = lambda text: None) -> Client:
    return Client(lambda: caller.farm, on_note)


@routes.get("/devices", "read")
def list_devices(caller: Caller) -> messages.DeviceList:
    """The farm's devices and offline compilers, and the workers that serve each."""
    return messages.DeviceList([messages.MemberReply(*one) for one in client_of(caller).devices()])


@routes.get("/status", "read")
def show_status(caller: Caller) -> Status:
    """The queues, workers, running builds and totals."""
    return client_of(caller).status()


@routes.get("/submissions/{submission}", "read")
def show_submission(caller: Caller, submission: SubmissionId) -> messages.ResultReply:
    """A submission, with its builds as they are now."""
    return messages.ResultReply.of(client_of(caller).result(submission))


@routes.get("/submissions/{submission}/disagreements", "read")
def compare_trials(caller: Caller, submission: SubmissionId) -> messages.DisagreementList:
    """The trials whose outputs differ between devices."""
    notes: list[str] = []
    client = client_of(caller, notes.append)
    found = client.disagreements(client.result(submission))
    return messages.DisagreementList([messages.SentDisagreement(*one) for one in found], notes)


@routes.get("/builds/{build}", "read")
def show_build(caller: Caller, build: BuildId) -> messages.RowReply:
    """A build, under the names that its first submitter gave it."""
    return messages.RowReply(*client_of(caller).row(build))


@routes.get("/builds/{build}/log", "read")
def download_log(caller: Caller, build: BuildId) -> Download:
    """The compiler's own bytes."""
    client = client_of(caller)
    data, _ = client.log(client.row(build).build)
    return Download(data, sha256(data))


@routes.get("/builds/{build}/binary", "read")
def download_build(caller: Caller, build: BuildId) -> Download:
    """The code of any build that has some, whether or not it is indexed."""
    client = client_of(caller)
    data = client.binary(client.row(build).build)
    return Download(data, sha256(data))
