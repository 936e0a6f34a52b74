"""Celery's settings, for a device's worker and for the scheduler."""

import warnings

import celery
from celery import signals
from celery.exceptions import SecurityWarning

from clfarm_farm.backend import broker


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
