"""A container's health check: health.py worker | scheduler | server PORT

A worker is healthy while the farm lists it, a scheduler while it can read the schedules, and a
server while it says so.
"""

import http.client
import socket
import sys

from clfarm.errors import ClfarmError
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.schedules import Schedules


def check_server(port: str) -> None:
    # Not urllib, which would send the request to a container's proxy.
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=10)
    try:
        connection.request("GET", "/healthz")
        status = connection.getresponse().status
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"the server does not answer: {error}")
    if status != http.client.OK:
        sys.exit(f"the server answers with status {status}")


def check_farm(role: str) -> None:
    address = Address.configured()
    if address is None:
        sys.exit("no farm is configured")
    farm = Farm(address)
    if role == "scheduler":
        Schedules(farm).names()
    elif all(worker.host != socket.gethostname() for worker in farm.fleet.workers()):
        sys.exit("the farm lists no worker on this host")


if __name__ == "__main__":
    try:
        if sys.argv[1] == "server":
            check_server(*sys.argv[2:])
        else:
            check_farm(*sys.argv[1:])
    except ClfarmError as error:
        sys.exit(str(error))
