"""A family's self-test as a program, to be built by the same route as the family's others."""

from functools import cache
from importlib import resources

from clfarm.programs.scan import scan
from clfarm.programs.snapshot import Snapshot
from clfarm.records import new_id
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.request import Request, Terms
from clfarm_farm.builds.submission import Entry


@cache
def self_test_program() -> Snapshot:
    return scan(resources.files("clfarm.binaries.check").joinpath("self_test.cl").read_bytes(), [])


def self_test_job(device: Device) -> Job:
    request = Request("self-test", self_test_program())
    return Job.of(Entry.of(request, device, new_id("b")), device, Terms())
