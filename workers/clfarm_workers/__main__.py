"""The processes that clfarm starts for itself. People use the `clfarm` command instead."""

import os
import signal
import sys
from pathlib import Path

import msgspec

from clfarm.errors import ClfarmError, InputError
from clfarm.farm.address import Address
from clfarm.farm.connection import Farm
from clfarm_workers import lineage
from clfarm_workers.child.nursery import Nursery
from clfarm_workers.logs import start_logging
from clfarm_workers.post import Post


def _serve(farm: Farm, path: str) -> None:
    post = msgspec.json.decode(Path(path).read_bytes(), type=Post)
    lineage.end_with(post.supervisor, signal.SIGTERM)
    nursery = Nursery(os.environ)
    if not post.station.compiler:
        nursery.start()
    from clfarm_workers.celery_worker import serve

    serve(farm, post, nursery)


def _main(arguments: list[str]) -> None:
    if (address := Address.configured()) is None:
        raise InputError("no farm is named", "set CLFARM_REDIS_URL and CLFARM_S3_URL")
    start_logging()
    match arguments:
        case ["serve", path]:
            _serve(Farm(address), path)
        case ["worker"]:
            from clfarm_workers.supervisor import Choices, supervise

            supervise(Farm(address), Choices())
        case ["scheduler"]:
            from clfarm_workers.scheduler import run_scheduler

            run_scheduler(Farm(address))
        case _:
            raise InputError(f"unknown process {arguments}", "use the clfarm command")


try:
    _main(sys.argv[1:])
except ClfarmError as error:
    print(f"clfarm: {error}", file=sys.stderr)
    sys.exit(error.exit_status)
