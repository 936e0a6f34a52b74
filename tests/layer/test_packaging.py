"""The layer is built with the package. Building one downloads the build backend."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.compiled import needs_compiler

ROOT = Path(__file__).parents[2]
LAYER = "clfarm/intercept/layer/libclfarm_layer.so"

pytestmark = pytest.mark.real_inputs


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--target", folder / "site", "hatchling"]
    subprocess.run(pip, check=True)
    command = [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder]
    environ = os.environ | {"PYTHONPATH": str(folder / "site")}
    subprocess.run(command, cwd=ROOT, env=environ, check=True)
    return next(folder.glob("*.tar.gz"))


@pytest.mark.parametrize(
    ("compiler", "built"),
    [pytest.param("cc", True, marks=needs_compiler), ("no-such-cc", False), ("false", False)],
)
def test_a_wheel_has_the_layer_if_it_compiles_and_the_rest_in_any_case(
    sdist, tmp_path, compiler, built
):
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, sdist]
    subprocess.run(command, env=os.environ | {"CC": compiler}, check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert (LAYER in archive.namelist()) == built
        assert "clfarm/intercept/startup/sitecustomize.py" in archive.namelist()
    assert wheel.name.endswith("-any.whl") != built
