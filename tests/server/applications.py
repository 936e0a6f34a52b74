"""What the tests of applications that fetch have in common."""

import subprocess
import sys

from clfarm.programs.scan import scan
from tests.support.farm import eventually

PREBUILT = {"CLFARM_REQUIRE_PREBUILT": "1"}
WAIT = {"CLFARM_WAIT": "200"}


def settle(cluster):
    eventually(lambda: not cluster.client.jobs.pending())


def program_id(user, name="k.cl"):
    return scan(user.folder / name, []).id


def compiles(cluster, program):
    """The builds of a program that a worker has compiled."""
    store = cluster.client.store
    keys = [one.key for one in store.bucket.list("attempts/")]
    builds = (store.bucket.get(key) for key in keys)
    return [data for data in builds if program.encode() in data and b'"reused":false' in data]


def start(user, *command, env=None):
    return subprocess.Popen(
        [sys.executable, *map(str, command)],
        cwd=user.folder,
        env=user.environment(**(env or {})),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
