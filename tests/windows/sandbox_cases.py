"""Runs on Windows: gives the sandbox a compiler that misbehaves, and prints what came of it."""

import json
import os
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from clfarm.programs.portable_layout import Input
from clfarm_workers.builder.local_device import Setup
from clfarm_workers.drivers.plain import OfflineCompiler
from clfarm_workers.sandbox import exit_reason
from clfarm_workers.sandbox.messages import CompileOffline
from clfarm_workers.sandbox.native import system

# The compiler starts a helper that leaves its process group, notes what it can see, and waits.
COMPILER = """
import json, os, subprocess, sys
helper = subprocess.Popen([sys.executable, "-S", "-c", sys.argv[1]], creationflags=0x208)
with open("../seen.json", "w") as file:
    json.dump({"pids": [os.getppid(), os.getpid(), helper.pid], "environ": dict(os.environ)}, file)
helper.wait()
"""
SLEEP = "import time; time.sleep(600)"
GREED = """
import os, time
while not (os.path.exists("../seen.json") and os.path.getsize("../seen.json")):
    time.sleep(0.1)
held = b"x" * 440_000_000
"""


def run(helper, **limits):
    compiler = OfflineCompiler(sys.executable, "1", ("any",), ("-S", "-c", COMPILER, helper))
    task = CompileOffline("plain", compiler, "any", Input(b""), warm_up=False)
    order = Setup(None, {}).order(task, Path(tempfile.mkdtemp()), **limits)
    outcome = system.new_sandbox(os.environ).run(order, threading.Event())
    seen = json.loads((outcome.folder / "seen.json").read_text())
    return {
        "status": exit_reason.status_of(outcome),
        "alive": list(filter(psutil.pid_exists, seen["pids"])),
        "environ": seen["environ"],
        "folder": order.folder,
    }


late = run(SLEEP, timeout=15, memory=2**32)
greedy = run(GREED + SLEEP, timeout=200, memory=400_000_000)
print(json.dumps([late, greedy]))
