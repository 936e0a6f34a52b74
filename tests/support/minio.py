"""A second S3 server, to show that the store relies on nothing that only Garage does."""

import contextlib
import secrets
import shutil
import socket

import boto3
import pytest

from clfarm.errors import FarmError
from clfarm_farm.backend.bucket import Bucket
from clfarm_workers.local.background_process import Process
from tests.support.farm import eventually


@contextlib.contextmanager
def minio(folder):
    """Yields the `AWS_*` variables that reach its bucket, `clfarm`."""
    program = shutil.which("minio")
    if program is None:
        pytest.skip("minio is not on PATH; .ci/tools installs it")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    user, password = secrets.token_hex(8), secrets.token_hex(16)
    aws = {
        "AWS_ACCESS_KEY_ID": user,
        "AWS_SECRET_ACCESS_KEY": password,
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    # Left alone, it opens a console on every address and asks its makers for updates.
    quiet = {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off"}
    account = {"HOME": str(folder), "MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    process = Process(folder, "minio", grace=1)
    process.start([program, "server", "--address", address, folder / "data"], quiet | account)

    def answers():
        assert process.exit_status is None, process.last_log_line()
        try:
            return list(Bucket("s3://clfarm", aws).list(""))
        except FarmError as error:
            return "NoSuchBucket" in error.cause

    try:
        eventually(answers)
        session = boto3.Session(user, password, region_name="us-east-1")
        session.client("s3", endpoint_url=f"http://{address}").create_bucket(Bucket="clfarm")
        yield aws
    finally:
        process.stop()
