"""Checks of a server: whether it answers, the token, and whether it serves this machine."""

import time
from collections.abc import Iterator, Sequence

from clfarm.binaries.server.address import ServerAddress
from clfarm.binaries.server.token import covers
from clfarm.errors import AccessError, ClfarmError
from clfarm_farm.builds.device import Device
from clfarm_farm.remote.catalog import RemoteCatalog
from clfarm_farm.remote.client import RemoteClient
from clfarm_farm.remote.messages import TokenReply
from clfarm_workers.doctor.farm_checks import check_matches, check_workers
from clfarm_workers.doctor.finding import Check

_SOON_SECONDS = 7 * 86400


def check_server(address: ServerAddress, devices: Sequence[Device]) -> Iterator[Check]:
    """`devices` are this machine's."""
    client = RemoteClient(address, lambda text: None)
    answers = Check("server", "ok", f"{address.url} answers")
    try:
        token = client.token()
    except AccessError as error:
        yield from (answers, Check.failure("token", error))
        return
    except ClfarmError as error:
        yield Check.failure("server", error)
        return
    yield from (answers, _token(token))
    yield Check("signature", "ok", "the server signs with the key that the token names")
    try:
        if covers(token.scope, "read"):
            yield from check_workers(client.devices())
        targets = [one for one in RemoteCatalog(address).targets() if one.expected]
    except ClfarmError as error:
        yield Check.failure("server", error)
        return
    served = [one.fingerprint for one in targets if not one.fingerprint.is_family]
    yield from check_matches(devices, served, [one.claim for one in targets if one.claim])


def _token(token: TokenReply) -> Check:
    finding = f"token {token.name} has scope {token.scope}, and"
    if token.expires is None:
        return Check("token", "ok", f"{finding} does not expire")
    finding += time.strftime(" expires on %Y-%m-%d %H:%M UTC", time.gmtime(token.expires))
    if token.expires - token.now < _SOON_SECONDS:
        return Check("token", "warning", finding, "ask the farm's owner for a new token")
    return Check("token", "ok", finding)
