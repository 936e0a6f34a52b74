"""Checks of a farm: its Redis, its bucket, its workers, and whether it serves this machine."""

from collections.abc import Iterator, Sequence

from clfarm.devices.family import Family, candidates
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError
from clfarm.text import count
from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.fleet import Member
from clfarm_farm.builds.device import Device
from clfarm_workers.doctor.finding import Check


def check_farm(farm: Farm, devices: Sequence[Device]) -> Iterator[Check]:
    """`devices` are this machine's."""
    yield _bucket(farm)
    try:
        yield from _redis(farm)
        members = farm.fleet.members()
    except ClfarmError as error:
        yield Check.failure("redis", error)
        return
    yield from check_workers(members)
    current = [member.device for member in members if member.state != "retired"]
    claims = [device.claim for device in current if device.claim]
    yield from check_matches(devices, [device.fingerprint for device in current], claims)


def check_matches(
    devices: Sequence[Device], served: Sequence[Fingerprint], claims: Sequence[Family]
) -> list[Check]:
    return [_match(one, served, claims) for one in devices if not one.fingerprint.offline]


def _bucket(farm: Farm) -> Check:
    url = farm.address.s3_url
    try:
        works = farm.store.works()
    except ClfarmError as error:
        return Check.failure("bucket", error)
    if not works:
        finding = f"{url} did not return an object that was just written to it"
        return Check(
            "bucket", "failed", finding, "check any proxy or cache in front of the S3 server"
        )
    return Check("bucket", "ok", f"{url} can be written, read, listed and deleted from")


def _redis(farm: Farm) -> Iterator[Check]:
    info = farm.redis.facts()
    yield Check("redis", "ok", f"version {info.get('redis_version')} answers")
    if info.get("aof_enabled"):
        yield Check("redis", "ok", "appendonly is on")
    else:
        finding = "appendonly is off, so a restart loses queued jobs"
        yield Check("redis", "failed", finding, "set `appendonly yes` in Redis's configuration")
    if (policy := info.get("maxmemory_policy")) == "noeviction":
        yield Check("redis", "ok", "Redis evicts no keys")
    else:
        finding = f"the eviction policy is {policy}, so Redis may drop jobs"
        yield Check("redis", "failed", finding, "set `maxmemory-policy noeviction`")


def check_workers(members: Sequence[Member]) -> Iterator[Check]:
    workers = {worker.name: worker for member in members for worker in member.workers}
    if workers:
        yield Check("workers", "ok", f"{count(len(workers), 'worker')} on the farm")
    else:
        yield Check("workers", "warning", "the farm has no worker", "start `clfarm worker`")
    for member in members:
        if member.state == "away":
            finding = f"no worker for {_name(member.device)} is running, so its builds wait"
            yield Check(
                "workers", "warning", finding, "start `clfarm worker` on that device's machine"
            )
    for host in sorted({worker.host for worker in workers.values() if not worker.confined}):
        finding = f"the worker on {host} runs its compilers unconfined"
        yield Check("workers", "warning", finding, "run `clfarm doctor` on that machine")


def _match(device: Device, served: Sequence[Fingerprint], claims: Sequence[Family]) -> Check:
    mine = device.fingerprint
    if mine in served:
        return Check("match", "ok", f"the farm builds for {_name(device)}")
    finding = f"the farm does not build for {_name(device)}"
    if device.family and candidates(claims, mine, device.family):
        return Check(
            "match", "ok", f"the farm builds for {device.family}, the family of {_name(device)}"
        )
    if near := [mine.differences(other) for other in served if other.platform == mine.platform]:
        nearest = min(near, key=len)
        finding += f"; compared with the farm's closest device: {', '.join(nearest)}"
    return Check(
        "match",
        "warning",
        finding,
        "start `clfarm worker` here, or on a machine with the same device and driver",
    )


def _name(device: Device) -> str:
    return f"{device.title} ({device.queue[:8]})"
