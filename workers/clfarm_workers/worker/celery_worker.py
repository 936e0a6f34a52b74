"""The Celery worker of one device, as a process of its own."""

import os
import threading
import time
import warnings

import celery
from celery import signals
from celery.exceptions import SecurityWarning

from clfarm_farm.backend import broker
from clfarm_farm.backend.connection import Farm
from clfarm_workers.sandbox.interface import Sandbox
from clfarm_workers.sandbox.native import system
from clfarm_workers.worker.consumer import Consumer
from clfarm_workers.worker.worker_config import DRIVER_CHANGED, WorkerConfig

_EXIT_SECONDS = 8.0


def make_app(redis_url: str) -> celery.Celery:
    """Jobs and leases are ours, so Celery's own redelivery and chatter are switched off."""
    app = celery.Celery("clfarm", set_as_current=False)
    url, tls = broker.broker_settings(redis_url)
    app.conf.update(
        broker_url=url,
        broker_use_ssl=tls or False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options=broker.transport_options() | {"visibility_timeout": 86400},
        accept_content=["json"],
        task_acks_late=True,
        task_ignore_result=True,
        worker_prefetch_multiplier=1,
        # With remote control on, kombu 5.7 crashes the worker when Redis restarts.
        worker_enable_remote_control=False,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_redirect_stdouts=False,
    )
    return app


def consume(app: celery.Celery, name: str, queue: str, threads: int) -> None:
    """Run the app's tasks from one queue, until Celery is told to stop."""
    # The warning is about pickle, which this app does not accept.
    warnings.simplefilter("ignore", SecurityWarning)
    # Connecting to this signal keeps Celery from replacing our logging.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    app.Worker(
        hostname=name,
        queues=[broker.celery_queue(queue)],
        pool_cls="threads",
        concurrency=threads,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
    ).start()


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

    for work in (consumer.keep_up, end_when_stopped):
        threading.Thread(target=work, daemon=True).start()
    queue = config.local.device.queue
    try:
        consume(app, f"{queue[:8]}@{config.worker}", queue, config.threads)
    finally:
        sandbox.close()
    leave()
