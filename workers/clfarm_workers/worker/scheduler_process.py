"""The scheduler: Celery beat, and a Celery worker for its one task, in one process.

Beat keeps no times of its own. It says "look at the schedules" every few seconds, so that neither
a second beat, a clock change nor a restart can fire a night twice or lose one.
"""

import logging
import os
import socket
import threading
import time
from typing import NoReturn

from celery import Celery, beat, signals

from clfarm.text import count
from clfarm_farm.backend import broker
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.schedules import Schedules
from clfarm_farm.nightly.scheduler import Scheduler
from clfarm_workers.worker.celery_app import consume, make_app

_log = logging.getLogger("clfarm")

_TASK = "clfarm.attend"
_QUEUE = "scheduler"
_BEAT_SECONDS = 3
# A night holds a thread while it waits for its builds.
_THREADS = 16


def run_scheduler(farm: Farm) -> NoReturn:
    names = Schedules(farm).names()
    app = make_app(farm.address.redis_url)
    scheduler = Scheduler(farm)

    @app.task(name=_TASK)
    def check_schedules() -> None:
        scheduler.beat()

    options = {"queue": broker.celery_queue(_QUEUE)}
    app.conf.beat_schedule = {_TASK: {"task": _TASK, "schedule": _BEAT_SECONDS, "options": options}}
    # A night that is cut short is fired again, and then shares the jobs that it had queued.
    signals.worker_shutting_down.connect(lambda **_: os._exit(0), weak=False)
    # A message that is lost costs one beat, while one that is held would be sent again.
    app.conf.task_acks_late = False
    threading.Thread(target=_beat, args=(app,), daemon=True).start()
    _log.info("watching %s", count(len(names), "schedule"))
    consume(app, f"scheduler-{os.getpid()}@{socket.gethostname()}", _QUEUE, _THREADS)
    os._exit(0)


def _beat(app: Celery) -> None:
    app.set_current()
    while True:
        try:
            beat.Service(app, _BEAT_SECONDS, scheduler_cls=beat.Scheduler).start()
        except Exception as error:
            _log.warning("Celery beat failed, and is being restarted: %r", error)
        time.sleep(_BEAT_SECONDS)
