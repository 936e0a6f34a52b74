"""The programs that applications send, and the local sizes that they launched them with."""

import contextlib
from collections import defaultdict
from itertools import compress

from clfarm.binaries.server.messages import ProgramOrders, Receipt
from clfarm.errors import FarmError
from clfarm.records import new_id
from clfarm_farm.backend import submitting
from clfarm_farm.backend.jobs import Job
from clfarm_farm.backend.orders import Orders
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request, Terms
from clfarm_farm.builds.submission import Entry
from clfarm_farm.server.context import Caller
from clfarm_farm.server.routes import Routes
from clfarm_farm.server.uploads import snapshots_of, uploaded

routes = Routes()


@routes.post("/programs", "submit", most_bytes=None)
def send_programs(caller: Caller, body: ProgramOrders) -> Receipt:
    """Have programs built for the targets that lookups named. What the farm has is left out."""
    if not (wanted := _wanted(caller, body)):
        return Receipt(None)
    caller.server.storage.start()
    orders = Orders(caller.farm)
    shares = [_share(*pair) for pair in wanted]
    first = orders.first_to_send(shares)
    wanted, shares = list(compress(wanted, first)), list(compress(shares, first))
    if not wanted:
        return Receipt(None)
    requests, devices = defaultdict(list), {}
    for request, device in wanted:
        requests[device.fingerprint.id].append(request)
        devices[device.fingerprint.id] = device
    try:
        submission = submitting.submit(
            *(caller.farm, body.application, lambda fingerprint: requests[fingerprint.id]),
            *(list(devices.values()), Terms(), caller.submitter),
        ).result.submission
    except Exception:
        with contextlib.suppress(FarmError):
            orders.not_queued(((d.fingerprint.id, r.snapshot.id) for r, d in wanted), shares)
        raise
    orders.queued(submission.entries)
    return Receipt(submission.id)


def _wanted(caller: Caller, body: ProgramOrders) -> list[tuple[Request, Device]]:
    snapshots, asked = snapshots_of(body.upload), defaultdict(list)
    for order in body.orders:
        snapshot = uploaded(snapshots, order.program)
        asked[order.target].append(Request(order.name, snapshot, order.sizes))
    wanted = []
    for name, requests in asked.items():
        # Launches are also reported for binaries that were fetched before their device left.
        if (target := caller.server.devices.current(name).targets.get(name)) and target.expected:
            found = caller.farm.index.judged(requests, target.device)
            wanted += [(one, target.device) for one, _, verdict in found if not verdict.reusable]
    return wanted


def _share(request: Request, device: Device) -> str:
    return Job.of(Entry.of(request, device, new_id("b")), device, Terms()).share
