import json
import os
import shutil
import subprocess

import pytest


@pytest.fixture
def project(tmp_path, pytestconfig):
    """A folder with the compose file and new secrets, as after the first step of the manual."""
    shutil.copy(pytestconfig.rootpath / "docker-compose.yml", tmp_path)
    subprocess.run([pytestconfig.rootpath / "deploy/make-env"], cwd=tmp_path, check=True)
    return tmp_path


@pytest.fixture
def services(project):
    """A function that gives the services as Docker Compose reads them."""
    program = shutil.which("docker-compose")
    if program is None:
        pytest.skip("docker-compose is not on PATH; .ci/tools installs it")

    def read(*options):
        printed = subprocess.run(
            [program, *options, "config", "--format", "json"],
            cwd=project,
            env={"PATH": os.environ["PATH"], "HOME": str(project)},
            capture_output=True,
            text=True,
            check=True,
        )
        assert printed.stderr == ""
        return json.loads(printed.stdout)["services"]

    return read
