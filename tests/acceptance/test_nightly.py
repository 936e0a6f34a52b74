"""Nights on a real repository, real drivers and a real scheduler."""

import contextlib
import datetime as dt
import json
import os
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from benchmarks.inputs import shader
from clfarm_farm.backend.results import find_submission
from clfarm_farm.backend.schedules import Schedules
from clfarm_farm.nightly.runs import Runs
from clfarm_farm.nightly.schedule import Schedule
from clfarm_farm.releases.release_record import kept_releases
from clfarm_workers.local.tools import pocl_environment
from tests.support import drivers
from tests.support.farm import eventually
from tests.support.git import GitRepository
from tests.support.kernels import live_values, writes
from tests.support.user import User
from tests.support.webhook import Webhook

PROJECT = '[[program]]\nsource = "*.cl"\n'
TARGET = "amd:gfx1030"


@pytest.fixture
def repository(tmp_path):
    return GitRepository(tmp_path / "repository")


@pytest.fixture
def hook():
    with Webhook() as listening:
        yield listening


def add(user, repository, *arguments, name="demo", seconds=12 * 3600):
    """A schedule whose time comes so many seconds from now."""
    at = (dt.datetime.now(dt.UTC) + dt.timedelta(seconds=seconds)).strftime("%H:%M:%S")
    place = ("--git", repository.folder, "--at", at, "--zone", "UTC")
    return user.json("nightly", "add", name, *place, *arguments)


def found(night, *kinds):
    """Each change of these kinds, with the first word of its platform."""
    platforms = {build["fingerprint"]: build["platform"].split()[0] for build in night["builds"]}
    return [
        (change["kind"], change["program"], platforms[change["fingerprint"]], change["cause"])
        for change in night["changes"]
        if change["kind"] in kinds
    ]


@contextlib.contextmanager
def scheduler(user, log, **variables):
    with (user.root / log).open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "clfarm_cli", "scheduler"],
            env=user.environment(**variables),
            stderr=output,
        )
    try:
        eventually(lambda: "watching" in (user.root / log).read_text())
        yield process
        assert process.poll() is None, (user.root / log).read_text()
    finally:
        process.terminate()
        process.wait(30)
    assert "Traceback" not in (user.root / log).read_text()


def test_each_change_is_put_down_to_its_cause(own_farm, owner, repository, hook):
    drivers.need("mesa")
    drivers.need_offline("amd")
    if drivers.library("pocl") != "libpocl.so.2.10.0":
        pytest.skip("the driver that is upgraded is Debian's PoCL 3.1")
    status_kinds = ("newly-failing", "new-error", "still-failing", "fixed", "more-spills")
    own_farm.start_worker("mesa", arguments=())
    old_pocl = own_farm.start_worker("pocl")
    # Timings have a test of their own, and repeats would only slow this one.
    project = f'offline = ["{TARGET}"]\n{PROJECT}[nightly]\nthreshold = 10000\n'
    project += 'require = ["pocl", "mesa"]\n'
    # Only the AMD target holds many values at once, which keeps the other builds quick.
    kernel = "#ifdef __AMDGCN__\n{}\n#else\nkernel void k(global int *o) {{ o[0] = 1; }}\n#endif\n"
    plain = kernel.format(live_values(8))
    commit = repository.commit({"clfarm.toml": project, "k.cl": plain})
    add(owner, repository, "--webhook", hook.url)

    first = owner.json("nightly", "run", "demo")
    assert (first["verdict"], first["commit"], first["against"]) == ("green", commit, None)
    assert [build["status"] for build in first["builds"]] == ["ok"] * 3
    assert hook.messages == []
    assert find_submission(own_farm.client, first["submission"]).terms.nightly

    on_mesa = "#if !defined(POCL_DEVICE_ADDRESS_BITS) && !defined(__AMDGCN__)\n"
    repository.commit({"k.cl": f"{plain}{on_mesa}int broken = nowhere;\n#endif\n"})
    broken = owner.json("nightly", "run", "demo", status=1)
    assert found(broken, *status_kinds) == [("newly-failing", "k", "rusticl", "source")]
    assert "newly failing: k on llvmpipe" in hook.messages[-1]["text"]

    repository.commit({"k.cl": plain})
    fixed = owner.json("nightly", "run", "demo")
    assert found(fixed, *status_kinds) == [("fixed", "k", "rusticl", "source")]
    assert not any(build["cached"] for build in fixed["builds"])

    # PoCL 3.1 accepts this, and 7.1, with its later Clang, does not.
    picky = "#if __clang_major__ > 16\n#error this compiler is too new\n#endif\n"
    repository.commit({"k.cl": kernel.format(live_values(300)) + picky})
    spilling = owner.json("nightly", "run", "demo", status=1)
    assert found(spilling, *status_kinds) == [("more-spills", "k", "amd", "source")]
    assert found(spilling, "registers") == [("registers", "k", "amd", "source")]

    own_farm.stop_worker(old_pocl)
    own_farm.start_worker(env=pocl_environment())
    upgraded = owner.json("nightly", "run", "demo", status=1)
    assert found(upgraded, *status_kinds) == [("newly-failing", "k", "Portable", "driver")]
    [device] = upgraded["device_changes"]
    assert device["kind"] == "driver"
    assert "driver 3.1+debian is now 7.1" in device["detail"]
    assert len(hook.messages) == 4

    compared = owner.json(
        "compare", first["submission"], upgraded["submission"], "--no-repeat", status=1
    )
    assert found(compared, "newly-failing") == [("newly-failing", "k", "Portable", "both")]

    owner.clfarm("report", broken["submission"], "--html", "r.html", "--junit", "r.xml")
    assert "int broken = nowhere;" in (owner.folder / "r.html").read_text()
    assert ElementTree.parse(owner.folder / "r.xml").getroot().get("failures") == "1"
    stored = own_farm.client.store.bucket.get(f"nightly/demo/{broken['run']}.html")
    assert b"1 regression, from the source" in stored


def test_a_slower_compile_is_caught_and_a_reworded_one_is_not(own_farm, owner, repository):
    drivers.need("mesa")
    own_farm.start_worker("mesa")
    repository.commit({"clfarm.toml": PROJECT, "k.cl": shader(80)})
    add(owner, repository, "--keep", 2)
    for comment in ("", "// reworded\n"):
        repository.commit({"k.cl": shader(80) + comment})
        before = owner.json("nightly", "run", "demo")

    repository.commit({"k.cl": shader(200)})
    slower = owner.json("nightly", "run", "demo", status=1)
    assert set(found(slower, "slower")) == {("slower", "k", "rusticl", "source")}
    runs = list(Runs(own_farm.client, "demo").newest_first())
    assert [run.submissions[0] for run in runs] == [slower["submission"], before["submission"]]
    repeat = owner.json("show", runs[0].submissions[1])["builds"]
    assert {b["program"]: len(b["repeats"]) for b in repeat} == {"k": 3, "k (before)": 3}

    unsure = owner.json("compare", before["submission"], slower["submission"], "--no-repeat")
    assert found(unsure, "unconfirmed")


def test_a_night_that_lacks_a_machine_or_its_repository_is_never_green(
    own_farm, owner, repository, hook
):
    drivers.need("oclgrind")
    worker = own_farm.start_worker("oclgrind")
    project = f'offline = ["intel:tgllp"]\n{PROJECT}[nightly]\nrequire = ["nvidia", "oclgrind"]\n'
    repository.commit({"clfarm.toml": project, "k.cl": writes(1)})
    add(owner, repository, "--webhook", hook.url)

    night = owner.json("nightly", "run", "demo", status=1)
    assert (night["verdict"], night["builds"][0]["status"]) == ("incomplete", "ok")
    assert [problem.split(";")[0] for problem in night["problems"]] == [
        "no worker offers intel targets",
        "nvidia is required, and nothing was built on it",
    ]

    own_farm.stop_worker(worker)
    repository.commit({"clfarm.toml": PROJECT})
    night = owner.json("nightly", "run", "demo", "--patience", 0, status=1)
    assert night["problems"] == ["1 build did not run on Oclgrind Simulator"]
    assert own_farm.client.jobs.pending() == 0

    repository.folder.rename(repository.folder.with_name("moved"))
    hook.status = 500
    ran = owner.clfarm("nightly", "run", "demo", "--junit", "r.xml", status=1)
    assert "cannot fetch HEAD" in ran.stdout
    assert "answered 500" in ran.stdout
    assert ElementTree.parse(owner.folder / "r.xml").getroot().get("errors") == "1"
    listed = owner.clfarm("nightly", "list", "--json")
    assert json.loads(listed.stdout)["schedules"][0]["last"]["headline"] == "Nothing was built"
    assert len(hook.messages) == 3
    assert "secret-path" not in ran.stdout + ran.stderr + listed.stdout

    assert owner.json("nightly", "remove", "demo", "--history")["runs_deleted"] == 3
    assert list(own_farm.client.store.bucket.list("schedules/")) == []
    assert list(own_farm.client.store.bucket.list("nightly/")) == []


def test_beat_fires_once_with_two_schedulers_and_makes_up_for_a_missed_time(
    own_farm, owner, repository
):
    drivers.need("oclgrind")
    own_farm.start_worker("oclgrind")
    repository.commit({"clfarm.toml": PROJECT, "k.cl": writes(1)})
    farm, schedules = own_farm.client, Schedules(own_farm.client)

    def add_soon(name):
        """The command may start late, so the schedule is made first and its time set after."""
        add(owner, repository, name=name)
        soon = dt.datetime.now(dt.UTC) + dt.timedelta(seconds=2)
        schedules.put(name, replace(schedules.find(Schedule, name), at=soon.time()))

    def fired(name):
        return [(run.scheduled, run.verdict) for run in Runs(farm, name).newest_first()]

    add_soon("missed")
    time.sleep(2)
    with scheduler(owner, "one.log"), scheduler(owner, "two.log"):
        add_soon("timely")
        add(owner, repository, name="later")
        eventually(lambda: fired("missed") and fired("timely"))
        # Only S3 then knows that they have fired.
        own_farm.servers.redis.stop()
        own_farm.servers.redis.start()
        for name in schedules.names():
            eventually(lambda name=name: farm.redis.call("EXISTS", f"clfarm:night:{name}") == 0)
            schedules.request_check(name)
        eventually(lambda: all(map(schedules.last_checked, schedules.names())))
    assert fired("missed") == fired("timely") == [(True, "green")]
    assert fired("later") == []
    logs = "".join((owner.root / log).read_text() for log in ("one.log", "two.log"))
    assert logs.count("starting the night") == 2


def test_the_scheduler_publishes_a_green_night_and_covers_a_new_driver_of_an_allowed_kind(
    own_farm, owner, repository, hook, tmp_path
):
    drivers.need("mesa")
    drivers.need("oclgrind")
    own_farm.start_worker("mesa")
    source = writes(7)
    repository.commit({"clfarm.toml": f'name = "another"\n{PROJECT}', "k.cl": source})
    public = tmp_path / "public"
    publishing = ("--publish-to", public, "--publish-url", public, "--sign-for", "mesa")
    add(owner, repository, "--webhook", hook.url, *publishing)
    owner.json("nightly", "run", "demo")
    assert not public.exists()
    # What is published is the commit that was green.
    repository.commit({"k.cl": "broken"})

    with scheduler(owner, "log", CLFARM_SIGNING_KEY="clfarm-key-1:" + os.urandom(32).hex()):
        [published] = eventually(lambda: hook.events("published"))
        own_farm.start_worker("oclgrind")
        variable = {"GALLIVM_PERF": "nopt"}
        own_farm.start_worker(
            "mesa", arguments=("--no-offline", "--driver-env", "GALLIVM_PERF=nopt")
        )
        [extended] = eventually(lambda: hook.events("extended"))
    [record] = kept_releases(own_farm.client, "demo")
    assert record.id == published["release"] == extended["release"]
    assert len(record.places[0].fingerprints) == 2
    assert owner.json("nightly", "list", "demo")["runs"][0]["release"] == record.id

    customer = User(tmp_path / "customer", variable).use("mesa")
    customer.write({"k.cl": source})
    customer.clfarm("install", "--lock", public / "demo.lock")
    ran = customer.application()
    assert (ran["hit"], ran["value"]) == (True, 7)


def test_a_file_whose_name_is_not_utf_8_is_built_and_reported(user):
    name = os.fsdecode(b"caf\xe9.cl")
    user.use("oclgrind").write({name: writes(1)})
    submitted = user.json("submit", name, "--device", "oclgrind")
    assert user.json("report", submitted["submission"])["builds"][0]["program"] == "caf\\udce9"


def test_any_submission_has_a_report(user):
    user.use("oclgrind").write({"k.cl": writes("nowhere")})
    submitted = user.json("submit", "k.cl", "--device", "oclgrind", status=1)
    user.clfarm("report", submitted["submission"], "--html", "r.html", "--markdown", "r.md")
    assert "1 of 1 build failing" in (user.folder / "r.html").read_text()
    assert "o[0] = nowhere;" in (user.folder / "r.md").read_text()
    again = user.json("compare", submitted["submission"], submitted["submission"])
    assert [(c["kind"], c["cause"]) for c in again["changes"]] == [("still-failing", "neither")]
