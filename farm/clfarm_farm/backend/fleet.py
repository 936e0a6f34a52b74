"""The farm's devices, and the workers that serve them now."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from clfarm.errors import DamagedError, NewerFormatError
from clfarm.records import FingerprintId, Record, decode
from clfarm_farm.backend.broker import celery_queue
from clfarm_farm.backend.database import Database, key
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.device_selection import select_devices
from clfarm_farm.builds.targets import Target

PRESENT_SECONDS = 10
EXPECTED_SECONDS = 7 * 86400


class Worker(Record, frozen=True):
    """One machine's service of one queue."""

    host: str
    pid: int
    queue: FingerprintId
    slots: int
    confined: bool
    """Whether Landlock confines its build children."""
    job_format: int = 1
    """The latest that it can take."""

    @property
    def name(self) -> str:
        return f"{self.host}:{self.pid}"


class Member(NamedTuple):
    device: Device
    workers: tuple[Worker, ...]
    expected: bool
    """Whether submissions build for it: it was served this week, and no new driver replaced it."""

    @property
    def state(self) -> str:
        return "ready" if self.workers else "away" if self.expected else "retired"


class Fleet:
    def __init__(self, database: Database) -> None:
        self._database = database

    def announce(self, served: Sequence[tuple[Device, Worker]]) -> None:
        """Say that these workers are here. Repeated, so a wiped Redis learns of them again."""
        until = self._database.now() + PRESENT_SECONDS
        pipeline = self._database.pipeline()
        for device, worker in served:
            pipeline.hset(key("devices"), worker.queue, device.encode().decode())
            pipeline.zadd(key("workers"), {worker.encode(): until})
            pipeline.hdel(key("retired"), worker.queue)
            hosts = _hosts(worker.queue)
            pipeline.zadd(hosts, {worker.host: until})
            pipeline.zremrangebyscore(hosts, "-inf", until - EXPECTED_SECONDS)
            pipeline.expire(hosts, EXPECTED_SECONDS)
        pipeline.zremrangebyscore(key("workers"), "-inf", until - PRESENT_SECONDS)
        self._database.gather(pipeline)

    def leave(self, workers: Sequence[Worker]) -> None:
        if workers:
            self._database.call("ZREM", key("workers"), *(worker.encode() for worker in workers))

    def retire_replaced(self, host: str, devices: Sequence[Device]) -> None:
        """Stop expecting this host to serve what these devices' drivers have replaced."""
        current = {device.queue for device in devices}
        for device, workers, _ in self.members():
            same = partial(device.fingerprint.same_device, same_host=True)
            successor = next((new for new in devices if same(new.fingerprint)), None)
            if not successor or device.queue in current or any(w.host == host for w in workers):
                continue
            hosts = _hosts(device.queue)
            if self._database.call("ZREM", hosts, host) and not self._database.exists(hosts):
                change = ", ".join(successor.fingerprint.differences(device.fingerprint))
                self.retire(device, f"its driver changed on {host} ({change})")

    def retire(self, device: Device, reason: str = "it was retired on request") -> None:
        """Build for it no more, until a worker offers it again. Its builds and jobs stay."""
        pipeline = self._database.pipeline()
        pipeline.delete(_hosts(device.queue))
        pipeline.hset(key("retired"), device.queue, reason)
        self._database.gather(pipeline)

    def retirements(self) -> dict[str, str]:
        """Why each queue that was retired is not expected back."""
        return dict(self._database.call("HGETALL", key("retired")))

    def forget(self, device: Device) -> None:
        """Free all that Redis holds for a retired device with no builds and no jobs."""
        messages = celery_queue(device.queue)
        pipeline = self._database.pipeline()
        pipeline.hdel(key("devices"), device.queue)
        pipeline.hdel(key("retired"), device.queue)
        pipeline.delete(key("seconds", device.queue), messages, f"_kombu.binding.{messages}")
        self._database.gather(pipeline)

    def restore(self, device: Device) -> None:
        """Know of a device again, from its record in S3."""
        self._database.call("HSETNX", key("devices"), device.queue, device.encode())

    def workers(self) -> list[Worker]:
        records = self._database.call("ZRANGEBYSCORE", key("workers"), self._database.now(), "+inf")
        found = []
        for record in records:
            with contextlib.suppress(DamagedError, NewerFormatError):
                found.append(decode(Worker, record))
        return found

    def members(self) -> list[Member]:
        workers = self.workers()
        devices = []
        for record in self._database.call("HVALS", key("devices")):
            with contextlib.suppress(DamagedError):
                devices.append(decode(Device, record))
        # The first release's `reindex` takes a family's record for a real device's.
        devices = [device for device in devices if not device.fingerprint.is_family]
        devices.sort(
            key=lambda d: (d.fingerprint.offline, d.fingerprint.driver.name, d.title, d.queue)
        )
        pipeline = self._database.pipeline(transaction=False)
        for device in devices:
            pipeline.exists(_hosts(device.queue))
        return [
            Member(device, tuple(w for w in workers if w.queue == device.queue), bool(expected))
            for device, expected in zip(devices, self._database.gather(pipeline), strict=True)
        ]

    def targets(self) -> list[Target]:
        return [Target(one.device, one.expected, bool(one.workers)) for one in self.members()]

    def select(
        self, wanted: Sequence[str] = (), offline: Sequence[str] = (), families: Sequence[str] = ()
    ) -> list[Device]:
        return select_devices(self.targets(), wanted, offline, families)


def _hosts(queue: str) -> str:
    return key("served-by", queue)
