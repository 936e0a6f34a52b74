import os

import pytest

from tests.support import drivers
from tests.support.compiled import Compiled
from tests.support.farm import Cluster
from tests.support.server import Server
from tests.support.user import User

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_addoption(parser):
    parser.addoption(
        "--real-inputs", action="store_true", help="also run the tests that download kernels"
    )


def pytest_collection_modifyitems(items):
    # xdist hands out the first tests in one piece, so only one process starts a Windows worker.
    items.sort(key=lambda item: item.path.parent.name != "windows")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        drivers.need("nvidia")
    if item.get_closest_marker("real_inputs") and not item.config.getoption("--real-inputs"):
        pytest.skip("it downloads other projects' kernels; run with --real-inputs")


@pytest.fixture(scope="session")
def farm(tmp_path_factory):
    """One farm for all tests that do it no harm, serving every driver and compiler here."""
    with Cluster(tmp_path_factory.mktemp("farm")) as cluster:
        cluster.start_worker("pocl", "mesa", "oclgrind", "intel", "nvidia", arguments=())
        yield cluster


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """In a folder that the processes of one run share."""
    own = tmp_path_factory.getbasetemp()
    return Compiled(own.parent if "PYTEST_XDIST_WORKER" in os.environ else own)


@pytest.fixture(scope="session")
def server(farm):
    """The shared farm's server."""
    with Server(farm) as running:
        yield running


@pytest.fixture
def user(farm, tmp_path):
    """A user of the shared farm."""
    return User(tmp_path, farm.variables)


@pytest.fixture
def own_farm(tmp_path):
    """Servers that a test may break, with no worker yet."""
    with Cluster(tmp_path / "own-farm") as cluster:
        yield cluster


@pytest.fixture
def owner(own_farm, tmp_path):
    """A user of `own_farm`."""
    return User(tmp_path / "owner", own_farm.variables)
