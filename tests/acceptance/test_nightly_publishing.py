"""Where a scheduler publishes to, and what it says when it cannot."""

import os

import pytest

from clfarm_farm.backend.bucket import Bucket
from clfarm_workers.local.garage_server import GarageServer
from tests.support.farm import eventually
from tests.support.git import GitRepository
from tests.support.kernels import writes
from tests.support.user import User
from tests.support.webhook import Webhook


@pytest.fixture
def downloads(tmp_path):
    """The variables of an S3 server that is not the farm's, with a bucket of the same name."""
    server = GarageServer(tmp_path / "downloads")
    server.start()
    yield server.aws
    server.stop()


def green_night(tmp_path, variables, to):
    """What the webhook hears of publishing, on a local farm that was started with these."""
    user, repository = User(tmp_path / "user", variables), GitRepository(tmp_path / "repository")
    repository.commit({"clfarm.toml": '[[program]]\nsource = "k.cl"\n', "k.cl": writes(1)})
    user.use("oclgrind").write({"../home/keys/signing-key": f"clfarm-key-1:{os.urandom(32).hex()}"})
    schedule = ("--git", repository.folder, "--at", "02:00", "--sign-for", "all")
    publishing = ("--publish-to", to, "--publish-url", "https://example.org/kernels")
    try:
        with Webhook() as hook:
            user.clfarm("nightly", "add", "demo", *schedule, *publishing, "--webhook", hook.url)
            user.clfarm("nightly", "run", "demo")
            return eventually(lambda: hook.events("published") + hook.events("not-published"), 40)[
                0
            ]
    finally:
        user.clfarm("down")


@pytest.mark.parametrize("prefix", ["AWS_", "CLFARM_PUBLISH_"])
def test_a_night_is_published_with_the_users_account_and_not_the_farms(tmp_path, downloads, prefix):
    variables = {name.replace("AWS_", prefix): value for name, value in downloads.items()}
    assert green_night(tmp_path, variables, "s3://clfarm/site")["event"] == "published"
    assert Bucket("s3://clfarm/site", downloads).get("demo.lock")


def test_a_folder_that_cannot_be_written_is_told_to_the_webhook(tmp_path):
    (tmp_path / "file").touch()
    event = green_night(tmp_path, {}, tmp_path / "file/site")
    assert event["event"] == "not-published"
    assert f"cannot publish to {tmp_path}/file/site: Not a directory" in event["text"]
