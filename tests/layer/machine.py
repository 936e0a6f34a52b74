"""A user's machine with one driver, where commands run with and without `clfarm run`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from clfarm.intercept.recording import Recording

RUN = [sys.executable, "-m", "clfarm_cli", "run"]


class Ran(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def stats(self):
        return json.loads(self.stderr.splitlines()[-1])

    @property
    def counts(self):
        return self.stats["hits"], self.stats["misses"]

    @property
    def reasons(self):
        return [lookup["reason"] for lookup in self.stats["lookups"] if not lookup["hit"]]

    @property
    def origins(self):
        """Where the code of each launch came from: `source` or `binary`."""
        return [line[5:] for line in self.stdout.splitlines() if line.startswith("from ")]

    @property
    def seen(self):
        return [line for line in self.stdout.splitlines() if not line.startswith("from ")]


class Machine:
    def __init__(self, root, driver="pocl", **variables):
        icd = Path("/etc/OpenCL/vendors", f"{driver}.icd")
        if "OCL_ICD_VENDORS" not in variables and not icd.exists():
            pytest.skip(f"{driver} is not installed")
        self.root = root
        self.recording = root / "recording"
        kept = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
        self.environ = {name: os.environ[name] for name in kept if name in os.environ} | {
            "HOME": str(root),
            "XDG_CACHE_HOME": str(root / "cache"),
            "CLFARM_HOME": str(root / "home"),
            "OCL_ICD_VENDORS": str(icd),
            "RUSTICL_ENABLE": "llvmpipe",
            **variables,
        }

    def bare(self, *command, cwd=None, input=None, **variables):
        done = subprocess.run(
            [*map(str, command)],
            env=self.environ | variables,
            cwd=cwd or self.root,
            input=input,
            capture_output=True,
            text=True,
        )
        return Ran(done.returncode, done.stdout, done.stderr)

    def run(self, *command, flags=("--json",), **more):
        return self.bare(*RUN, *flags, "--", *command, **more)

    def alone(self, *command, **more):
        """With the layer, and no `clfarm run`."""
        return self.bare(*command, OPENCL_LAYERS=self.environ["CLFARM_LAYER"], **more)

    def record(self, *command, into=None, **more):
        return self.run(*command, flags=("--json", "--record", into or self.recording), **more)

    def recorded(self, folder=None):
        return Recording(folder or self.recording).programs()

    def prebuild(self, folder=None, **variables):
        script = Path(__file__).with_name("prebuild.py")
        ran = self.bare(sys.executable, script, folder or self.recording, **variables)
        assert ran.status == 0, ran.stderr
