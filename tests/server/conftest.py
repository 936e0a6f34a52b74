import pytest

from tests.support.farm import Cluster
from tests.support.server import Server
from tests.support.terminal import Terminal


@pytest.fixture
def terminal(capsysbinary):
    return Terminal(capsysbinary)


@pytest.fixture(scope="session")
def workerless_server(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("workerless"))
    with cluster, Server(cluster, "--max-request", "4M") as running:
        yield running


@pytest.fixture
def idle_server(workerless_server):
    """The server of a farm with an empty Redis, whose jobs only the test takes."""
    workerless_server.cluster.client.redis.flushall()
    return workerless_server
