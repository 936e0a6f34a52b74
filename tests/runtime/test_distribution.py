"""`clfarm-runtime` by itself. CLFARM_TEST_WHEELS names a folder that .ci/wheels has filled."""

import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.user import User

ROOT = Path(__file__).parents[2]


def project(path):
    return tomllib.loads((ROOT / path).read_text())["project"]


def test_the_full_distribution_holds_all_that_the_runtime_needs_and_neither_names_the_other():
    full, runtime = project("pyproject.toml"), project("runtime/pyproject.toml")
    assert set(runtime["dependencies"]) < set(full["dependencies"])
    assert runtime["version"] == full["version"]
    assert not [need for need in full["dependencies"] if need.startswith("clfarm")]
    assert "clfarm-runtime" in project("examples/package/pyproject.toml")["dependencies"]


def test_the_runtime_alone_is_small_and_starts_the_example_package_from_a_release(user, tmp_path):
    if not (wheels := os.environ.get("CLFARM_TEST_WHEELS")):
        pytest.skip("it needs the wheels that .ci/wheels builds")
    customer, venv = User(tmp_path / "customer").use("oclgrind"), tmp_path / "venv"
    customer.run(sys.executable, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")

    def install(*what):
        """How many packages and bytes there are then."""
        pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python", "install")
        customer.run(*pip, "--no-index", "--find-links", wheels, *what, env={"PYTHONPATH": ""})
        files = [path for path in site.rglob("*") if path.is_file()]
        return len(list(site.glob("*.dist-info"))), sum(path.stat().st_size for path in files)

    before, after = install("pyopencl"), install("clfarm-runtime")
    assert after[0] - before[0] <= 6
    assert after[1] - before[1] <= 25_000_000

    shutil.copytree(ROOT / "examples/package", user.folder, dirs_exist_ok=True)
    release = ("--to", tmp_path / "site", "--url", tmp_path / "site", "--device", "oclgrind")
    user.clfarm("publish", "src/squares/clfarm.toml", *release)
    assert install(user.folder)[0] == after[0] + 1
    variables = {"CLFARM_REQUIRE_PREBUILT": "1", "PYTHONPATH": ""}
    assert customer.run(venv / "bin/squares", env=variables).stdout == "0 1 4 9 16 25 36 49\n"
    assert not list(site.glob("clfarm_[fwc]*"))
