"""Submitting and serving jobs from the test's own process, through the real scripts and store."""

import os
import time

from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.scan import scan
from clfarm.records import Blob, decode
from clfarm_farm.backend import outbox, submitting
from clfarm_farm.backend.fleet import Worker
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.build import Build, Timing
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request, Terms


def card(driver="1.0", name="Card", **more):
    """A device that no machine here has, so nothing but the test takes its jobs."""
    fields = {"module": "plain", "platform": "Test", "device": name, "type": "gpu"}
    return Device(Fingerprint(fields | {"driver": driver} | more))


CARD = card()


def announce(farm, device=CARD, host="here"):
    worker = Worker(host, 1, device.queue, 1, True)
    farm.store.put_device(device)
    farm.fleet.announce([(device, worker)])
    return worker


def submit(farm, sources, devices=(CARD,), **terms):
    """`sources` has each program's text by its name."""
    requests = [Request(name, scan(text)) for name, text in sources.items()]
    return submitting.submit(farm, "test", lambda _: requests, devices, Terms(**terms)).result


def upload(farm, lease, status="ok", seconds=1.0, code=None):
    """All that a worker does before it commits, with random bytes for a binary."""
    job = decode(Job, lease.record)
    code = code or os.urandom(64)
    build = Build(
        *(job.id, job.program_id, job.fingerprint, status, job.name),
        ended=time.time(),
        binary=Blob.of(code) if status == "ok" else None,
        timings={"compile": Timing(seconds, seconds, 0)},
    )
    if build.binary:
        farm.store.put_blob(code)
    farm.store.put_attempt(build, lease.token)
    return build


def serve(farm, device=CARD, *, mark=True, **outcome):
    """End the next job, and return its build."""
    lease = farm.jobs.claim(device.queue, "here:1")
    build = upload(farm, lease, **outcome)
    assert farm.jobs.commit(lease, build, indexed(farm, build)) == "committed"
    if mark:
        outbox.mark(farm, build.id, build.encode())
    return build


def indexed(farm, build):
    """What the index has for this build's program and fingerprint."""
    return farm.index.find(build.fingerprint, [build.program_id])[0]


def keys(farm, prefix=""):
    return {listed.key for listed in farm.store.bucket.list(prefix)}
