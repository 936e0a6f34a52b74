"""Today's code takes over a local farm that a release wrote, stopped or still running."""

import json
import shutil

from tests.compatibility.versions import TODAY, application, serve
from tests.compatibility.workspace import RECORDED_VALUE, SOURCES
from tests.support.farm import eventually, processes_of


def within(now, before):
    """`now` without the keys that `before` lacks, as a later version may add keys."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {key: within(value, before[key]) for key, value in now.items() if key in before}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return [within(*pair) for pair in zip(now, before, strict=True)]
    return now


def facts(builds):
    """Without the advice, whose wording is free to change."""
    advice = ("problems", "warnings", "hints")
    return [{key: value for key, value in one.items() if key not in advice} for one in builds]


def assert_same_builds(now, before):
    assert within(facts(now["builds"]), facts(before["builds"])) == facts(before["builds"])


def assert_cached(now, before):
    def outcomes(submission):
        return [(one["program_id"], one["status"], one["binary"]) for one in submission["builds"]]

    assert outcomes(now) == outcomes(before)
    assert {build["cached"] for build in now["builds"]} == {True}


def test_released_builds_are_shown_and_reused_and_a_recording_grows(old):
    printed = old.printed
    with old.reopened(TODAY) as user:
        for label, status in (("submit", 0), ("submit broken", 1), ("submit recording", 0)):
            before = printed[label]
            assert_same_builds(user.json("show", before["submission"], status=status), before)
        log = user.json("logs", printed["logs"]["id"])["log"]
        assert "undeclared" in log
        assert log == printed["logs"]["log"]
        assert_cached(user.json("submit"), printed["submit"])

        recording = ("--recording", "kernels", "--device", "pocl")
        files = {path: path.read_bytes() for path in user.folder.glob("kernels/*/*")}
        serve(user, application("--unmodified", RECORDED_VALUE + 1), record="kernels")
        assert {path: path.read_bytes() for path in files} == files
        builds = user.json("submit", *recording)["builds"]
        recorded = {build["program_id"] for build in printed["submit recording"]["builds"]}
        assert {build["program_id"] for build in builds if build["cached"]} == recorded
        assert [build["status"] for build in builds if not build["cached"]] == ["ok"]

        shutil.rmtree(user.home / "binaries")
        user.clfarm("install", *recording, "--require")
        for value in (RECORDED_VALUE, RECORDED_VALUE + 1):
            result, counts = serve(user, application("--unmodified", value))
            assert (result["value"], counts["hits"], counts["expected_failures"]) == (value, 1, 1)


def test_a_released_bucket_is_reindexed_and_gc_keeps_what_its_release_and_night_need(old):
    printed = old.printed
    with old.reopened(TODAY) as user:
        shutil.rmtree(user.home / "farm/redis")
        user.clfarm("up", "--no-worker")
        done = user.json("reindex")
        assert done["restored"] == done["builds"] == printed["reindex"]["builds"] > 0
        assert (done["skipped"], done["schedules"]) == ([], 1)
        assert done["devices"] == printed["reindex"]["devices"]

        passes = [user.json("gc", "--keep", "0s", "--grace", "0s") for _ in range(2)]
        unneeded = printed["submit broken"]["submission"]
        assert f"submissions/{unneeded}.json" in passes[1]["deleted"]["keys"]
        assert_same_builds(user.json("report", "night"), printed["report"])
        shutil.rmtree(user.home / "binaries")
        (device,) = user.json("install", "--device", "pocl", "--require")["devices"]
        assert device["installed"] == ["k"]


def test_a_night_is_compared_with_the_released_night_before_it(old):
    first = old.printed["nightly run"]
    with old.reopened(TODAY) as user:
        schedules = user.json("nightly", "list")
        assert within(schedules, old.printed["nightly list"]) == old.printed["nightly list"]
        report = user.json("report", "night")
        assert (report["verdict"], report["commit"]) == (first["verdict"], first["commit"])
        assert_same_builds(report, first)

        second = user.json("nightly", "run", "night", status=1)
        assert second["against"] == first["submission"]
        changes = [(change["kind"], change["cause"]) for change in second["changes"]]
        assert changes == [("still-failing", "neither")] * len(first["builds"])
        assert second["device_changes"] == []
        runs = user.json("nightly", "list", "night")["runs"]
        assert [run["submission"] for run in runs] == [second["submission"], first["submission"]]


def test_a_released_farm_that_still_runs_is_used_and_stopped(released, tmp_path):
    before, after = released.user(tmp_path), TODAY.user(tmp_path)
    before.write(SOURCES)
    try:
        # Started on demand, so that today's `up` has to change a farm that it did not start.
        before.clfarm("devices")
        files = before.home.glob("farm/**/*.pid")
        started = {file.stem: json.loads(file.read_text())["pid"] for file in files}
        assert {*started.values()} <= processes_of(before.home).keys()

        (build,) = after.submit("k.cl", "-I", "inc", "-D", "FACTOR=6")
        assert (build["status"], build["cached"]) == ("ok", False)
        (device,) = after.json("devices")["devices"]
        assert [worker["pid"] for worker in device["workers"]] == [started["worker"]]
        assert {*after.json("up")["processes"].values()} == {*started.values()}

        assert after.json("down")["stopped"]
        eventually(lambda: not processes_of(after.home), seconds=30)
    finally:
        # Each version can stop what it started, even if it overlooks the other's processes.
        try:
            after.clfarm("down")
        finally:
            before.clfarm("down")
