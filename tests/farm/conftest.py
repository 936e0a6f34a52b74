import os

import pytest

from clfarm_farm.backend.address import Address
from clfarm_farm.backend.connection import Farm
from clfarm_workers.local.servers import Servers
from tests.support.minio import minio


@pytest.fixture(scope="session")
def idle_servers(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("idle")) as servers:
        yield servers


@pytest.fixture(scope="session")
def minio_account(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as aws:
        yield aws


def _empty(servers, aws):
    farm = Farm(Address(servers.redis.url, f"s3://clfarm/{os.urandom(4).hex()}", aws))
    farm.redis.flushall()
    return farm


@pytest.fixture
def empty_farm(idle_servers):
    """An empty Redis and an empty prefix of a bucket, with no worker."""
    return _empty(idle_servers, idle_servers.garage.aws)


@pytest.fixture(params=["garage", "minio"])
def any_farm(request, idle_servers):
    """The same, once on each S3 server."""
    if request.param == "garage":
        return _empty(idle_servers, idle_servers.garage.aws)
    return _empty(idle_servers, request.getfixturevalue("minio_account"))
