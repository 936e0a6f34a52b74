"""What a farm is doing now, and what it has done. It is read from Redis alone."""

from dataclasses import dataclass

from clfarm_farm.backend import outbox
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_farm.backend.jobs import Running

OUTCOMES = ("ok", "failed", "timeout", "out-of-memory", "crashed", "cancelled", "lost", "reused")


@dataclass(frozen=True)
class Queue:
    fingerprint: str
    device: str
    state: str
    workers: int
    interactive: int
    nightly: int
    running: int


@dataclass(frozen=True)
class Machine:
    name: str
    jobs: int
    running: int
    queues: list[str]


@dataclass(frozen=True)
class Status:
    queues: list[Queue]
    workers: list[Machine]
    running: list[Running]
    indexed: int
    hits: int
    misses: int
    seconds_saved: float
    outcomes: dict[str, int]
    unstored: int
    """Records that are in Redis and not yet in S3."""
    fetch_hits: int = 0
    fetch_misses: int = 0
    fetch_seconds_saved: float = 0.0
    """These three count applications' lookups at a server; those above count submissions."""


def read_status(farm: Farm) -> Status:
    members = farm.fleet.members()
    running = sorted(farm.jobs.running(), key=lambda build: -build.seconds)
    queues = [
        Queue(
            device.queue,
            device.title,
            member.state,
            len(member.workers),
            *farm.jobs.backlog(device.queue),
            running=sum(build.queue == device.queue for build in running),
        )
        for member in members
        for device in [member.device]
    ]
    workers = [worker for member in members for worker in member.workers]
    machines = [
        Machine(
            name,
            slots,
            sum(build.worker == name for build in running),
            [worker.queue for worker in workers if worker.name == name],
        )
        for name, slots in sorted({(worker.name, worker.slots) for worker in workers})
    ]
    counts = farm.redis.call("HGETALL", key("counts"))
    return Status(
        queues=[q for q in queues if q.state != "retired" or q.interactive or q.nightly],
        workers=machines,
        running=running,
        indexed=farm.index.total(),
        hits=int(counts.get("hits", 0)),
        misses=int(counts.get("misses", 0)),
        seconds_saved=float(counts.get("seconds_saved", 0)),
        outcomes={outcome: int(counts.get(outcome, 0)) for outcome in OUTCOMES},
        unstored=sum(farm.redis.call("HLEN", box) for box in (outbox.UNMARKED, outbox.UNARCHIVED)),
        fetch_hits=int(counts.get("fetch_hits", 0)),
        fetch_misses=int(counts.get("fetch_misses", 0)),
        fetch_seconds_saved=float(counts.get("fetch_seconds_saved", 0)),
    )
