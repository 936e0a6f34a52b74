"""The client that commands use: of the configured farm, else of the local one."""

from clfarm_cli.views.output import note
from clfarm_farm.client import Client
from clfarm_workers.local.connect import connect, fetch_assemblers


def new_client() -> Client:
    return Client(connect, note, fetch_assemblers)
