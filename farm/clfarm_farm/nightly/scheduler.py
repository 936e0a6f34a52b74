"""What a scheduler does at each beat. Any number may do it at once, and any beat may be lost."""

import contextlib
import itertools
import logging
import threading
from collections import defaultdict
from collections.abc import Sequence

from clfarm.errors import ClfarmError, FarmError
from clfarm.text import one_line, without_secrets
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.schedules import Schedules
from clfarm_farm.builds.device import Device
from clfarm_farm.nightly import releasing, webhook
from clfarm_farm.nightly.confirmation import wait_or_cancel
from clfarm_farm.nightly.night import Night
from clfarm_farm.nightly.runs import Runs
from clfarm_farm.nightly.schedule import Schedule

_log = logging.getLogger("clfarm")

_PATIENCE_SECONDS = 900.0
_RECHECK_SECONDS = 3600
_RETRY_SECONDS = 60
_REMIND_SECONDS = 7 * 86400


class Scheduler:
    def __init__(self, farm: Farm) -> None:
        self._farm, self._schedules = farm, Schedules(farm)
        self._wait = wait_or_cancel(farm, _PATIENCE_SECONDS, _log.info)
        # The lock in Redis is lost if Redis is wiped; this process still knows what it is doing.
        self._busy: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._warnings: dict[str, str] = {}

    def beat(self) -> None:
        try:
            names = self._schedules.names()
        except ClfarmError as error:
            self._warn_once("", error)
            return
        for name in names:
            if self._busy[name].acquire(blocking=False):
                try:
                    self._check(self._schedules.find(Schedule, name))
                except ClfarmError as error:
                    self._warn_once(name, error)
                finally:
                    self._busy[name].release()

    def _check(self, schedule: Schedule) -> None:
        """S3 says what has been done; the mark in Redis only saves asking it at every beat."""
        farm, name = self._farm, schedule.name
        due = schedule.last_due(farm.now())
        devices = []
        if schedule.publishing:
            ready = (member.device for member in farm.fleet.members() if member.workers)
            devices = releasing.signed_devices(schedule.publishing, ready)
        state = repr((schedule.created, due, [device.queue for device in devices]))
        if self._schedules.last_checked(name) == state:
            return
        if not (lock := self._schedules.lock(name)).acquire(wait=False):
            return
        seconds = _RETRY_SECONDS
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(lock.release)
            afterwards.callback(lambda: self._schedules.mark_checked(name, state, seconds))
            if due and not any(run.scheduled for run in Runs(farm, name).newest_first(due)):
                self._fire(schedule)
            self._release(schedule, devices)
            seconds = _RECHECK_SECONDS
        self._warnings.pop(name, None)

    def _fire(self, schedule: Schedule) -> None:
        _log.info("%s: starting the night", schedule.name)
        night = Night(self._farm, schedule, scheduled=True)
        try:
            run, _ = night.run(self._wait)
        except FarmError:
            raise
        except Exception as error:
            # Unrecorded, the night would be rebuilt every minute, and nobody told.
            _log.exception("%s: the night went wrong", schedule.name)
            run, _ = night.fail(f"the scheduler failed: {error!r}")
        for line in (run.headline, *run.obstacles, *run.notes):
            _log.info("%s: %s", schedule.name, one_line(line))

    def _release(self, schedule: Schedule, devices: Sequence[Device]) -> None:
        if (publishing := schedule.publishing) is None:
            return
        for event in itertools.chain(
            releasing.publish_latest(self._farm, schedule, publishing),
            releasing.extend_kept(self._farm, publishing, devices, self._wait),
        ):
            text = one_line(without_secrets(f"{schedule.name}: {event.text}"))
            # A failure comes again every hour, and an unchanged release every night.
            if not self._schedules.should_log(text, _REMIND_SECONDS):
                continue
            _log.info("%s", text)
            if schedule.webhook:
                fields = {"event": event.kind, "schedule": schedule.name, "release": event.release}
                try:
                    webhook.post(schedule.webhook, [text], fields)
                except webhook.WebhookError as error:
                    _log.warning("%s: %s", schedule.name, error)

    def _warn_once(self, name: str, error: ClfarmError) -> None:
        if self._warnings.get(name) != str(error):
            _log.warning("%s", f"{name}: {error}" if name else error)
        self._warnings[name] = str(error)
