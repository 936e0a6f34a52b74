"""The Celery worker of one device, as a process of its own."""

import os
import threading
import time

from celery import signals

from clfarm_farm.backend import broker
from clfarm_farm.backend.connection import Farm
from clfarm_workers.sandbox.interface import Sandbox
from clfarm_workers.sandbox.native import system
from clfarm_workers.worker.celery_app import consume, make_app
from clfarm_workers.worker.consumer import Consumer
from clfarm_workers.worker.worker_config import DRIVER_CHANGED, WorkerConfig

_EXIT_SECONDS = 8.0


def serve(farm: Farm, config: WorkerConfig, sandbox: Sandbox) -> None:
    consumer = Consumer(farm, config, sandbox)
    app = make_app(farm.address.redis_url)

    @app.task(name=broker.TASK)
    def claim() -> None:
        consumer.drain()

    signals.worker_shutting_down.connect(lambda **_: consumer.stop(), weak=False)

    def leave() -> None:
        consumer.stop()
        os._exit(DRIVER_CHANGED if consumer.driver_changed else 0)

    def end_when_stopped() -> None:
        consumer.stopping.wait()
        if consumer.driver_changed:
            system.terminate_self()
        # Celery cannot shut down while Redis is away.
        time.sleep(_EXIT_SECONDS)
        leave()

    for work in (consumer.run_maintenance, end_when_stopped):
        threading.Thread(target=work, daemon=True).start()
    queue = config.local.device.queue
    try:
        consume(app, f"{queue[:8]}@{config.worker}", queue, config.threads)
    finally:
        consumer.close()
        sandbox.close()
    leave()
