"""One version's use of every command: the files that it wrote, and the JSON that it printed."""

import json
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from clfarm.files import FileLock
from tests.compatibility.versions import application, serve
from tests.support.farm import eventually
from tests.support.git import GitRepository

DRIVERS = ("pocl", "mesa")
ANSWER = 42
RECORDED_VALUE = 5

# The second output differs between PoCL and Rusticl, which makes a disagreement.
_KERNEL = """#include "base.h"
kernel void k(global int *o) {
    o[0] = BASE * FACTOR;
#ifdef cl_khr_fp64
    o[1] = 1;
#endif
}
"""
_BROKEN = "kernel void k(global int *o) { o[0] = undeclared; }\n"
SOURCES = {"k.cl": _KERNEL, "inc/base.h": "#define BASE 7\n"}

_PROJECT = """
name = "demo"

[[program]]
source = "k.cl"
include = ["inc"]
defines = { FACTOR = 6 }
local_sizes = ["1"]

[[program.trial]]
kernel = "k"
global_size = 1
local_size = 1
arguments = [{ buffer = "int", count = 2 }]
"""

# No timing can reach the threshold, so a busy machine changes no verdict.
_NIGHTLY_PROJECT = """
[[program]]
source = "*.cl"

[nightly]
threshold = 1e9
"""

_ENDLESS_PROJECT = """
[[program]]
source = "endless.cl"

[[program.trial]]
kernel = "k"
global_size = 1
arguments = [{ buffer = "int", count = 1 }]
"""

# Added to the project, since a release needs at least one program that is built.
_VARIANTS = """
[[program]]
name = "varied"
source = "k.cl"
include = ["inc"]
options = "-cl-fast-relaxed-math -w"
defines = { FACTOR = [2, 3], SCALE = [0.5, 1e-7, 3.0], T = "unsigned int", ON = true, OFF = false }
local_sizes = ["64", "16x16"]
kernel.k.local_sizes = ["256"]
device.pocl = { options = "-cl-mad-enable", defines = { FACTOR = 4 } }
device.nvidia = { options = "-cl-nv-maxrregcount=64", local_sizes = ["32"] }
device.intel = { skip = true }

[[program]]
name = "listed"
source = "broken/*.cl"
options = ["-D", 'GREETING="a b"', "-cl-std=CL1.2"]
defines = { MASK = "0xff" }
expect_failure = ["mesa"]
"""


class Workspace:
    """A user's folders, saved once the farm was stopped. No test changes the saved copy."""

    def __init__(self, folder):
        self._folder = folder
        self.home = folder / "saved/home"
        self.work = folder / "saved/work"
        self.printed = json.loads((folder / "printed.json").read_text())

    @staticmethod
    def write(version, folder):
        user = version.user(folder / "live", *DRIVERS)
        printed = {}
        try:
            for step in (_build, _record, _ship, _cancel, _schedule, _look_after):
                printed |= step(user)
        finally:
            printed["down"] = user.json("down")
        (folder / "printed.json").write_text(json.dumps(printed))
        user.root.rename(folder / "saved")

    @contextmanager
    def reopened(self, version, *driver_names):
        """The same user on another version, for one test at a time.

        The files return to their first path, as the farm has stored paths and ports.
        """
        live = self._folder / "live"
        with FileLock(self._folder / "live.lock"):
            shutil.rmtree(live, ignore_errors=True)
            shutil.copytree(self._folder / "saved", live)
            user = version.user(live, *(driver_names or DRIVERS))
            try:
                yield user
            finally:
                user.clfarm("down")

    def copy(self, user, *names):
        """Give the user these files and folders of the working folder."""
        for name in names:
            copy = shutil.copytree if (self.work / name).is_dir() else shutil.copy
            copy(self.work / name, user.folder / name)


def _build(user):
    user.write(SOURCES)
    printed = {"init": user.json("init"), "up": user.json("up")}
    user.write({"clfarm.toml": _PROJECT, "broken/k.cl": _BROKEN})
    good = user.json("submit")
    bad = user.json("submit", "broken/k.cl", "--device", "pocl", status=1)
    return printed | {
        "submit": good,
        "submit broken": bad,
        "show submission": user.json("show", good["submission"]),
        "show build": user.json("show", good["builds"][0]["id"]),
        "logs": user.json("logs", bad["builds"][0]["id"]),
        "compare": user.json(
            "compare", good["submission"], bad["submission"], "--no-repeat", status=1
        ),
    }


def _record(user):
    _, counts = serve(user, application("--unmodified", RECORDED_VALUE), record="kernels")
    recording = ("--recording", "kernels", "--device", "pocl")
    return {
        "run": counts,
        "submit recording": user.json("submit", *recording, "--repeat", 2),
        "install recording": user.json("install", *recording),
    }


def _ship(user):
    user.write({"variants.toml": _PROJECT + _VARIANTS})
    return {
        "install": user.json("install"),
        "installed": user.json("installed"),
        "publish": user.json(
            "publish", "--to", "site", "--url", "site", "--device", "pocl", "--with-sources"
        ),
        "publish variants": user.json(
            *("publish", "variants.toml", "--to", "variants", "--url", "variants"),
            *("--lock", "variants.lock", "--no-build", "--allow-incomplete"),
        ),
    }


def _cancel(user):
    """A trial that never ends gives `status` a running build to print."""
    endless = "kernel void k(volatile global int *o) { while (!o[0]); }\n"
    user.write({"endless.cl": endless, "endless.toml": _ENDLESS_PROJECT})
    queued = user.json("submit", "endless.toml", "--device", "pocl", "--no-wait")
    status = eventually(lambda: (found := user.json("status"))["running"] and found)
    return {"status": status, "cancel": user.json("cancel", queued["submission"])}


def _schedule(user):
    repository = GitRepository(user.root / "repository")
    repository.commit({"clfarm.toml": _NIGHTLY_PROJECT, "broken.cl": _BROKEN})
    # Half a day away, so that the scheduler fires during no test.
    at = f"{datetime.now(UTC) + timedelta(hours=12):%H:%M}"
    schedule = ("--git", repository.folder, "--at", at, "--zone", "UTC")
    user.clfarm("nightly", "add", "spare", *schedule)
    return {
        "nightly add": user.json("nightly", "add", "night", *schedule),
        "nightly remove": user.json("nightly", "remove", "spare"),
        "nightly run": user.json("nightly", "run", "night", status=1),
        "nightly list": user.json("nightly", "list"),
        "nightly list runs": user.json("nightly", "list", "night"),
        "report": user.json("report", "night"),
    }


def _look_after(user):
    printed = {command: user.json(command) for command in ("env", "devices", "reindex", "gc")}
    return printed | {"doctor": user.json("doctor", status=None)}
