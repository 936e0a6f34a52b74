"""What a new driver, a new builder or a later clfarm does to a farm."""

import pytest
from msgspec.structs import replace

from clfarm.devices import drivers
from clfarm.devices.fingerprint import Fingerprint, Identity
from clfarm.errors import NewerFormatError
from clfarm.intercept.recorded_program import Recorded, Use
from clfarm.intercept.recording import Recording
from clfarm.programs.scan import scan
from clfarm.records import decode, new_id
from clfarm_farm.backend.database import key
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.projects.project import Project
from clfarm_farm.projects.recorded_requests import recorded_requests
from clfarm_farm.releases.recipe import Recipe
from tests.support.jobs import CARD, announce, indexed, serve, submit, upload
from tests.support.kernels import writes

CPU, GPU = 2, 4
RENAMED = {
    "mesa": (
        *("rusticl", GPU),
        "AMD Radeon RX 6800 (navi21, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64)",
        "AMD Radeon RX 6800 (radeonsi, navi21, LLVM 19.1.7, DRM 3.61, 6.12.0)",
    ),
    "pocl": ("Portable Computing Language", CPU, "pthread-haswell-AMD EPYC", "cpu-znver3-AMD EPYC"),
    "nvidia": ("NVIDIA CUDA", GPU, "GeForce GTX 1080", "NVIDIA GeForce GTX 1080"),
    "amd": ("AMD Accelerated Parallel Processing", GPU, "gfx906", "gfx906:sramecc+:xnack-"),
    "unknown": ("Vendor", GPU, "Card (compiler 1.2)", "Card (compiler 1.3)"),
}


def fingerprint(platform, kind, name, driver):
    return Fingerprint.of(Identity(platform, "3.0", "vendor", name, "3.0", driver, kind), {})


@pytest.fixture(params=RENAMED.values(), ids=RENAMED)
def upgrade(request):
    """A device before and after, and another card of the same maker."""
    platform, kind, *names = request.param
    old, new = (fingerprint(platform, kind, name, str(n)) for n, name in enumerate(names))
    return old, new, fingerprint(platform, GPU, "Another card", "0")


def test_a_device_that_an_upgrade_renames_is_retired(empty_farm, upgrade):
    old, new, other = map(Device, upgrade)
    empty_farm.fleet.leave([announce(empty_farm, device) for device in (old, other)])
    empty_farm.fleet.retire_replaced("here", [new])
    assert list(empty_farm.fleet.retirements()) == [old.queue]


def test_a_recorded_program_must_still_compile_on_a_device_that_was_renamed(tmp_path, upgrade):
    old, new, other = upgrade
    recording = Recording(tmp_path)
    recording.add(Recorded("k", scan(writes(1)), (Use.on(old),)))
    requests = recorded_requests(tmp_path)
    assert [requests(device)[0].may_fail for device in (old, new, other)] == [False, False, True]
    recipe, _ = Recipe.of(Project("p", tmp_path, (), recordings=(requests,)), [old])
    assert [recipe.wanted_of(one)[0].may_fail for one in (old, new, other)] == [False, False, True]


def test_a_new_driver_module_leaves_its_devices_fingerprints_alone(monkeypatch):
    class Mali(drivers.Driver):
        name, platforms = "mali", ("ARM",)

    before = fingerprint("ARM Platform", GPU, "Mali-G78", "1")
    monkeypatch.setattr(drivers, "ALL", (Mali(), *drivers.ALL))
    after = fingerprint("ARM Platform", GPU, "Mali-G78", "1")
    assert (after.id, after.driver.name) == (before.id, "mali")


def test_a_corrected_builder_replaces_what_an_earlier_one_made_and_never_the_reverse(empty_farm):
    sources, corrected = {"k": writes(1)}, replace(CARD, finishing=2)
    submit(empty_farm, sources)
    old = serve(empty_farm)
    assert not submit(empty_farm, sources).pending
    assert submit(empty_farm, sources, [corrected]).pending
    lease = empty_farm.jobs.claim(CARD.queue, "here:1")
    new = replace(upload(empty_farm, lease, status="failed"), finishing=2)
    empty_farm.jobs.commit(lease, new, old)
    assert not submit(empty_farm, sources, [corrected]).pending
    submit(empty_farm, sources, rebuild=True)
    serve(empty_farm)
    assert indexed(empty_farm, old) == new


def test_a_job_of_a_later_format_keeps_its_attempts_and_holds_up_no_other(empty_farm):
    jobs, redis = empty_farm.jobs, empty_farm.redis
    job = Job(new_id("b"), "0" * 64, CARD.queue, CARD.queue, "later", format=Job.newest + 1)
    jobs.enqueue(new_id("s"), [job])
    submit(empty_farm, {"ours": writes(2)})
    assert decode(Job, jobs.claim(CARD.queue, "here:1").record).name == "ours"
    with pytest.raises(NewerFormatError, match="upgrade this worker"):
        jobs.claim(CARD.queue, "here:1")
    assert (redis.hget(key("job", job.id), "attempts"), jobs.pending()) == ("0", 2)


def test_the_first_releases_messages_are_read_as_the_causes_that_they_name():
    ids = f'"id":"b-{"0" * 18}","program_id":"{"0" * 64}","fingerprint":"{"0" * 32}"'
    problems = ("the binary's output is not the source build's: x", "it ran past its time limit")
    trials = ",".join(
        f'{{"trial":{{"kernel":"k","global_size":[1]}},"problem":"{text}"}}' for text in problems
    )
    unfinished = '"unfinished":"finishing failed, as the driver died of killed"'
    build = decode(Build, f'{{{ids},"status":"ok",{unfinished},"trials":[{trials}],"format":1}}')
    assert [result.cause for result in build.trials] == ["mismatch", "interrupted"]
    assert (build.fallback, build.finishing) == ("interrupted", 1)
