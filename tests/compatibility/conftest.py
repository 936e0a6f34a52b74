"""The released code and each version's files, made once for all processes of a test run."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import clfarm
from clfarm.files import FileLock
from tests.compatibility import versions
from tests.compatibility.versions import RELEASES, TODAY, Version
from tests.compatibility.workspace import Workspace


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, pytestconfig):
    """Gives a named folder, which the first process to ask has filled with `fill(folder)`."""
    base = tmp_path_factory.getbasetemp()
    common = base.parent if hasattr(pytestconfig, "workerinput") else base

    def folder_of(name, fill):
        folder, done = common / name, common / f"{name}.done"
        with FileLock(common / f"{name}.lock"):
            if not done.exists():
                assert not folder.exists(), f"{name} could not be made; see the first error"
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session", params=RELEASES, ids="format-{}".format)
def released(request, made_once, tmp_path_factory):
    release, name = RELEASES[request.param], f"format-{request.param}"
    versions.need_commit(release.commit)
    code = made_once(f"{name}-code", lambda folder: versions.export(release, folder))
    version = Version(name, tuple(str(code / folder) for folder in release.folders))

    # Without these checks, every test could pass by comparing a version with itself.
    scratch = tmp_path_factory.mktemp("imports")
    old, new = (versions.package_files(one.user(scratch)) for one in (version, TODAY))
    assert all(file.is_relative_to(code) for file in old.values()), old
    assert not any(file.is_relative_to(code) for file in new.values()), new
    assert new["clfarm"] == Path(clfarm.__file__)
    return version


@pytest.fixture(scope="session")
def workspaces(released, made_once):
    """The released version's and today's, written side by side to halve the wait."""

    def workspace(version):
        name = f"{version.name}-workspace"
        return Workspace(made_once(name, lambda folder: Workspace.write(version, folder)))

    with ThreadPoolExecutor() as pool:
        return list(pool.map(workspace, (released, TODAY)))


@pytest.fixture(scope="session")
def old(workspaces):
    """What the released version wrote and printed."""
    return workspaces[0]


@pytest.fixture(scope="session")
def new(workspaces):
    """What today's version writes and prints for the same commands."""
    return workspaces[1]
