"""A container's health check: health.py worker|scheduler

A worker is healthy while the farm lists it, and a scheduler while it can read the schedules.
"""

import socket
import sys

from clfarm.errors import ClfarmError
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.schedules import Schedules


def main(role: str) -> None:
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
        main(*sys.argv[1:])
    except ClfarmError as error:
        sys.exit(str(error))
