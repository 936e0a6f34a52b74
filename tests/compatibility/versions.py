"""Two versions of clfarm under one interpreter: a released commit, and the installed code."""

import compileall
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import drivers
from tests.support.user import User

CHECKOUT = Path(__file__).parents[2]
APPLICATION = Path(__file__).with_name("application.py")


class Release(NamedTuple):
    commit: str
    folders: tuple[str, ...]
    """Those that hold its packages."""


# By the version of the stored formats. Every test here runs against each row.
RELEASES = {
    1: Release("62b85e738af4b710d365614598ebe59d9d2f7c83", ("farm", "workers", "cli")),
}


@dataclass(frozen=True)
class Version:
    name: str
    paths: tuple[str, ...] = ()
    """They go on PYTHONPATH, which outranks the installed packages."""

    def user(self, folder, *driver_names):
        """A user of this version. Several drivers may be named; absent ones are left out."""
        variables = {"PYTHONPATH": os.pathsep.join(self.paths)} if self.paths else {}
        if driver_names:
            variables |= drivers.variables(folder, *driver_names)
        return User(folder, variables)


TODAY = Version("today")


def need_commit(commit):
    try:
        _git("cat-file", "-e", f"{commit}^{{commit}}")
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", b"").decode().strip() or error
        reason = f"released commit {commit[:7]} needs a clone with the full history ({cause})"
        (pytest.fail if "CI" in os.environ else pytest.skip)(reason)


def export(release, folder):
    archive = _git("archive", release.commit, *release.folders)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # Where PYTHONDONTWRITEBYTECODE is set, every process would compile the source again.
    compileall.compile_dir(folder, quiet=1)


def package_files(user):
    """Where the user's Python finds each package."""
    code = """
import json, clfarm, clfarm_cli, clfarm_workers
print(json.dumps({one.__name__: one.__file__ for one in (clfarm, clfarm_cli, clfarm_workers)}))
"""
    return {name: Path(file) for name, file in json.loads(user.python(code).stdout).items()}


def application(*arguments):
    """The command line of application.py."""
    return [sys.executable, APPLICATION, *arguments]


def launch(user, *arguments):
    """Run application.py so that a miss is an error, and return what it printed."""
    ran = user.run(*application(*arguments), env={"CLFARM_REQUIRE_PREBUILT": "1"})
    return json.loads(ran.stdout)


def serve(user, command, *, record=None):
    """Run a command under `clfarm run`; return what it printed, and clfarm's counts.

    A miss is an error, unless the run is recorded.
    """
    flags = ("--record", record) if record else ()
    env = {} if record else {"CLFARM_REQUIRE_PREBUILT": "1"}
    ran = user.clfarm("run", *flags, "--json", "--", *command, env=env)
    return json.loads(ran.stdout), json.loads(ran.stderr.splitlines()[-1])


def _git(*words):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
    ran = subprocess.run(
        ["git", *words], cwd=CHECKOUT, env=environment, capture_output=True, check=True
    )
    return ran.stdout
