"""What today's code makes of a release's PoCL builds, and a released worker of today's programs."""

import sys

from tests.compatibility.versions import TODAY, launch
from tests.compatibility.workspace import ANSWER, SOURCES
from tests.support.kernels import writes

APPLICATION = """
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
queue, program = cl.CommandQueue(context), cl.Program(context, open("two.cl").read()).build()
program.k(queue, (1,), (1,), cl.Buffer(context, cl.mem_flags.READ_WRITE, 8)).wait()
"""
RECORDING = ("--recording", "two", "--device", "pocl")


def install(user, *arguments):
    (device,) = user.json("install", *arguments)["devices"]
    return device


def test_a_build_with_no_sizes_is_finished_and_one_that_left_kernels_out_is_replaced(
    released, tmp_path
):
    before, after = released.user(tmp_path), TODAY.user(tmp_path)
    other = "kernel void other(global int *o) { o[1] = 1; }\n"
    before.write({"k.cl": writes(1), "two.cl": writes(2, other), "app.py": APPLICATION})
    try:
        assert not before.submit("k.cl")[0]["finished"]
        before.clfarm("run", "--record", "two", "--", sys.executable, "app.py")
        before.clfarm("submit", *RECORDING)
        assert install(before, "k.cl")["unfinished"]
        (name,) = install(before, *RECORDING)["installed"]
        before.clfarm("down")

        required = {"CLFARM_REQUIRE_PREBUILT": "1"}
        after.clfarm("run", "--", sys.executable, "app.py", env=required)
        other_size = APPLICATION.replace("(1,), (1,)", "(2,), (2,)")
        ran = after.clfarm("run", "--", sys.executable, "-c", other_size, env=required, status=1)
        assert "k was compiled at its launch with local size 2" in ran.stderr

        (build,) = after.submit("k.cl")
        assert (build["cached"], build["finished"]) == (True, True)
        found = install(after, "k.cl", "--require")
        assert (found["present"], found["unfinished"]) == (["k"], {})
        assert install(after, *RECORDING)["present"] == [name]
        assert install(after, "two.cl")["unfinished"]

        first, second = (after.json("submit", *RECORDING)["builds"][0] for _ in range(2))
        assert (first["cached"], second["cached"], second["id"]) == (False, True, first["id"])
        assert install(after, *RECORDING)["installed"] == [name]
        assert install(after, "two.cl")["unfinished"] == {}
    finally:
        try:
            after.clfarm("down")
        finally:
            before.clfarm("down")


def test_a_binary_that_the_release_built_wrongly_is_a_miss_that_says_so(released, tmp_path):
    before, after = released.user(tmp_path), TODAY.user(tmp_path)
    before.write({"k.cl": writes("sizeof __FILE__")})
    try:
        assert install(before, "k.cl", "--build-missing")["built"] == ["k"]
    finally:
        before.clfarm("down")
    seen = after.application()
    assert (seen["hit"], seen["reason"]) == (
        False,
        "an earlier clfarm built it, and may have got it wrong",
    )


def test_a_released_worker_leaves_a_later_program_to_one_of_today(released, tmp_path):
    before, after = released.user(tmp_path), TODAY.user(tmp_path)
    after.write({"k.cl": writes("sizeof __FILE__"), "plain.cl": writes(1)})
    try:
        before.clfarm("devices")
        waiting = after.json("submit", "k.cl", "--device", "pocl", "--no-wait")["submission"]
        assert after.submit("plain.cl")[0]["status"] == "ok"
        assert [one["status"] for one in after.json("show", waiting)["builds"]] == ["queued"]
        after.clfarm("down")
        (build,) = after.json("show", waiting, "--wait")["builds"]
        assert (build["status"], build["attempt"]) == ("ok", 1)
    finally:
        try:
            after.clfarm("down")
        finally:
            before.clfarm("down")


def test_the_release_builds_from_the_sources_that_today_publishes(released, new, tmp_path):
    user = released.user(tmp_path).use("oclgrind")
    new.copy(user, "site", "clfarm.lock")
    assert install(user, "--lock", "clfarm.lock", "--build-missing")["built"] == ["k"]
    user.write(SOURCES)
    assert launch(user)["value"] == ANSWER
