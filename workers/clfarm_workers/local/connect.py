"""The farm that a command talks to: a server's, the configured one, or else the local one."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from clfarm import settings
from clfarm.errors import AccessError, FarmError
from clfarm_farm.backend.address import Address

if TYPE_CHECKING:
    from clfarm.binaries.server.address import ServerAddress
    from clfarm_farm.backend.connection import Farm
    from clfarm_workers.local.state import FarmFolder, Mode, State

HAS_LOCAL_FARM = sys.platform == "linux"


def named_server() -> ServerAddress | None:
    """The server, if the commands that can use one are meant to."""
    if not server_url():
        return None
    from clfarm.binaries.server.address import ServerAddress

    return ServerAddress.configured()


def server_url() -> settings.Setting | None:
    """A variable outranks the config file, and at the same rank credentials outrank a URL."""
    url = settings.find("url")
    if not url or not (own := settings.find("redis_url")):
        return url
    return url if url.origin == "CLFARM_URL" and own.origin != "CLFARM_REDIS_URL" else None


def connect() -> Farm:
    """With the farm's credentials. The local farm never stands in for another's server."""
    if not (url := server_url()) or Address.configured():
        return connect_for_server()
    if _is_loopback(url.value) and (address := _running_address()):
        local_folder().use()
        return _farm(address)
    origin = url.origin if url.origin == "CLFARM_URL" else f"url in {url.origin}"
    raise AccessError(
        f"this command needs the farm's own credentials, and {origin} names only a server",
        f"set CLFARM_REDIS_URL and CLFARM_S3_URL, or unset {origin} to use the local farm",
    )


def _is_loopback(url: str) -> bool:
    from ipaddress import ip_address
    from urllib.parse import urlsplit

    try:
        host = urlsplit(url.strip()).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def connect_for_server() -> Farm:
    """The configured farm, else the local one, which then stays up while this process lives."""
    address = Address.configured()
    if address is None:
        return _farm(local_farm().address)
    if is_local(address):
        local_folder().use()
    return _farm(address)


def is_local(address: Address) -> bool:
    """Whether it is the running local farm's, which the settings name after `clfarm env`."""
    local = _running_address() if "@127.0.0.1:" in address.redis_url else None
    return local is not None and local.redis_url == address.redis_url


def connect_for_worker() -> Farm:
    """A local farm that a worker starts needs no other worker, and must not stop under this one."""
    if HAS_LOCAL_FARM and known_address() is None and not server_url():
        from clfarm_workers.local.state import Mode

        print("Starting the local farm's servers. Stop them with `clfarm down`.", file=sys.stderr)
        return _farm(local_farm(Mode(stays=True, worker=False)).address)
    return connect()


def known_address() -> Address | None:
    """That of the configured farm, else of the local one if it is running."""
    return Address.configured() or _running_address()


def _running_address() -> Address | None:
    """The local farm's address if it is running. Nothing is started."""
    state = local_folder().read() if HAS_LOCAL_FARM else None
    return state.address if state else None


def driver_variables() -> dict[str, str]:
    """What lets a process see the local farm's downloaded driver; empty if it has none."""
    if not HAS_LOCAL_FARM:
        return {}
    from clfarm_workers.local.downloaded_driver import downloaded_variables

    return downloaded_variables(local_folder())


def local_farm(mode: Mode | None = None) -> State:
    """The local farm, running. With no mode it stays as it is, or is started on demand."""
    folder = local_folder()
    folder.make()
    with folder.control():
        folder.use()
        state = folder.read()
        if state and state.whole() and mode in (None, state.mode):
            return state
        if state is None and mode is None:
            print(
                "Starting the local farm. It stops when idle, or with `clfarm down`.",
                file=sys.stderr,
            )
        from clfarm_workers.local import control

        return control.start(folder, state, mode)


def local_folder() -> FarmFolder:
    if not HAS_LOCAL_FARM:
        raise FarmError(
            "the local farm runs only on Linux",
            "name a server in CLFARM_URL, or a farm in CLFARM_REDIS_URL and CLFARM_S3_URL;"
            " to compile here with no farm, run clfarm install --build-missing",
        )
    from clfarm_workers.local.state import FarmFolder

    return FarmFolder()


def _farm(address: Address) -> Farm:
    # Redis's client is slow to load, and installing a release needs only `driver_variables`.
    from clfarm_farm.backend.connection import Farm

    return Farm(address)
