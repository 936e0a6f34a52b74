"""The processes that clfarm starts for itself. People use the `clfarm` command instead."""

import os
import sys
from pathlib import Path

import msgspec

from clfarm.errors import ClfarmError, InputError
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.connection import Farm
from clfarm_workers.sandbox.native import system
from clfarm_workers.worker.log_format import start_logging
from clfarm_workers.worker.worker_config import WorkerConfig


def _serve(farm: Farm, path: str) -> None:
    config = msgspec.json.decode(Path(path).read_bytes(), type=WorkerConfig)
    system.stop_with_supervisor(config.supervisor, config.stop_file)
    sandbox = system.new_sandbox(os.environ)
    if not config.local.compiler:
        sandbox.start()
    from clfarm_workers.worker.celery_worker import serve

    serve(farm, config, sandbox)


def _main(arguments: list[str]) -> None:
    address = Address.configured()
    if arguments == ["local-scheduler"]:
        from clfarm_workers.local.servers import Servers
        from clfarm_workers.local.state import FarmFolder

        address = Servers(FarmFolder().path).address
    if address is None:
        raise InputError("no farm is named", "set CLFARM_REDIS_URL and CLFARM_S3_URL")
    start_logging()
    match arguments:
        case ["serve", path]:
            _serve(Farm(address), path)
        case ["worker"]:
            from clfarm_workers.worker.supervisor import WorkerOptions, supervise

            supervise(Farm(address), WorkerOptions())
        case ["scheduler" | "local-scheduler"]:
            from clfarm_workers.worker.scheduler_process import run_scheduler

            run_scheduler(Farm(address))
        case _:
            raise InputError(f"unknown process {arguments}", "use the clfarm command")


try:
    _main(sys.argv[1:])
except ClfarmError as error:
    print(f"clfarm: {error}", file=sys.stderr)
    sys.exit(error.exit_status)
