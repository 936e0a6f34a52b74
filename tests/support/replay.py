"""Calls that are made from source, then recorded, built on the farm, and made again served."""

import json
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from clfarm.intercept.environment import layer

APPLICATION = Path(__file__).with_name("calls.py")
# What PoCL logs under POCL_DEBUG=llvm when it makes machine code.
POCL_COMPILES = "llvm_codegen"


class Replayed(NamedTuple):
    source: dict
    """Each call's outcome, by its key. A call that kills the driver from source is left out."""
    served: dict
    stats: dict


def replay(user, calls, *, before_serving=lambda: None):
    """Every recorded program must build on the farm as it did here, and then compile nothing."""
    assert layer(), "compile the layer: python -m clfarm.intercept.layer.compile"
    listed, recording = user.root / "calls.json", user.root / "recording"

    def run(*flags, **env):
        listed.write_text(json.dumps(list(calls.values())))
        ran = user.clfarm("run", *flags, "--", sys.executable, APPLICATION, listed, env=env)
        return ran.stderr, dict(zip(calls, map(json.loads, ran.stdout.splitlines()), strict=True))

    _, source = run("--record", recording)
    if any("died" in outcome for outcome in source.values()):
        shutil.rmtree(recording)
        alive = {key: call for key, call in calls.items() if "died" not in source[key]}
        return replay(user, alive, before_serving=before_serving)
    where = ["--recording", recording]
    builds = user.submit(*where, status=None)
    failed = [one for one in builds if one["status"] != "ok" and not one["expected_failure"]]
    assert not failed, [(one["program_id"], one["message"], one["diagnostics"]) for one in failed]
    assert [one for one in builds if "generic code" in str(one["warnings"])] == []
    user.clfarm("install", "--require", *where)
    before_serving()
    printed, served = run("--json", POCL_DEBUG="llvm")
    stats = json.loads(printed.splitlines()[-1])
    assert stats["unfinished"] == stats["passed_through"] == []
    assert misses(stats) or POCL_COMPILES not in printed
    return Replayed(source, served, stats)


def misses(stats):
    return [one for one in stats["lookups"] if not one["hit"] and not one["expected_failure"]]
