"""The client that commands use: of a server, of the configured farm, or else of the local one."""

from clfarm_cli.views.output import note
from clfarm_farm.client import Client
from clfarm_farm.client_protocol import FarmClient
from clfarm_workers.local.assemblers import fetch_assemblers
from clfarm_workers.local.connect import connect, named_server


def new_client() -> Client:
    """For a command that needs the farm's own credentials."""
    return Client(connect, note, fetch_assemblers)


def any_client() -> FarmClient:
    """For a command that a token is enough for."""
    if server := named_server():
        from clfarm_farm.remote.client import RemoteClient

        return RemoteClient(server, note)
    return new_client()
