"""Redis and S3 as people name them, and as they behave on a bad day."""

import contextlib
import datetime as dt
import os
import socket
import socketserver
import subprocess
import threading

import botocore.auth
import pytest
import redis

from clfarm.errors import FarmError, InputError
from clfarm_farm.backend import broker, bucket
from clfarm_farm.backend.address import Address
from clfarm_farm.backend.bucket import Bucket
from clfarm_farm.backend.connection import Farm
from clfarm_farm.releases.destination import open_destination
from clfarm_workers.local.servers import Servers
from clfarm_workers.local.tools import server_program
from tests.support.disks import fill, small_disk
from tests.support.farm import eventually
from tests.support.kernels import writes
from tests.support.release import serve
from tests.support.user import User


@pytest.fixture
def aws(idle_servers, monkeypatch):
    """The environment names the test's Garage, and nothing else."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "CLFARM_PUBLISH_"))]:
        monkeypatch.delenv(name)
    nothing = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    variables = idle_servers.garage.aws | nothing | {"AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return idle_servers.garage.aws


@pytest.mark.parametrize("name", ["AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION", "AWS_PROFILE"])
def test_an_empty_aws_variable_counts_as_unset(aws, monkeypatch, tmp_path, name):
    (tmp_path / "config").write_text(f"[default]\nendpoint_url = {aws['AWS_ENDPOINT_URL']}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv(name, "")
    assert Bucket("s3://clfarm").get("absent") is None


def test_a_worker_serves_a_redis_url_with_options(own_farm, tmp_path):
    url = own_farm.servers.redis.url.removesuffix("/0") + "?db=2&socket_timeout=30"
    own_farm.client = Farm(Address(url, "s3://clfarm", own_farm.servers.garage.aws))
    user = User(tmp_path, own_farm.variables | {"CLFARM_REDIS_URL": url}).use("oclgrind")
    own_farm.start_worker("oclgrind", env={"CLFARM_REDIS_URL": url})
    user.write({"k.cl": writes(1)})
    assert user.submit("k.cl", "--patience", 20)[0]["status"] == "ok"
    assert list(own_farm.client.redis.info("keyspace")) == ["db2"]


def test_an_unknown_option_in_the_redis_url_is_named():
    with pytest.raises(InputError, match=r"bad option.*'colour'"):
        Farm(Address("redis://127.0.0.1:1?colour=red", "s3://clfarm")).now()


@pytest.fixture
def tls_redis(tmp_path):
    """The query that trusts it, and its port. Its certificate is for 127.0.0.1 alone."""
    pem, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    command += " subjectAltName=IP:127.0.0.1 -out"
    subprocess.run([*command.split(), pem, "-keyout", key], check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--port 0 --bind 127.0.0.1 127.0.0.2 --tls-auth-clients no --tls-port {port}".split()
    files = ["--tls-cert-file", pem, "--tls-key-file", key, "--dir", tmp_path]
    with subprocess.Popen(
        [server_program("redis-server"), *options, *files], stdout=subprocess.PIPE
    ) as server:
        try:
            assert any(b"Ready to accept" in line for line in server.stdout)
            yield f"{port}?ssl_ca_certs={pem}"
        finally:
            server.kill()


def test_a_redis_whose_certificate_names_another_host_is_refused(tls_redis, monkeypatch):
    # The default of redis-py 5.2, which older versions of Celery require.
    original = redis.SSLConnection.__init__
    monkeypatch.setattr(
        redis.SSLConnection,
        "__init__",
        lambda self, ssl_check_hostname=False, **more: original(
            self, ssl_check_hostname=ssl_check_hostname, **more
        ),
    )
    right, wrong = (f"rediss://127.0.0.{number}:{tls_redis}" for number in (1, 2))
    broker.wake(right, {"queue": 1})
    assert Farm(Address(right, "s3://clfarm")).redis.llen("clfarm.queue") == 1
    with pytest.raises(FarmError, match="mismatch"):
        Farm(Address(wrong, "s3://clfarm")).redis.ping()
    with pytest.raises(FarmError):
        broker.wake(wrong, {"queue": 1})


def test_a_redis_that_is_too_old_is_refused(idle_servers):
    real = idle_servers.redis
    version = f"redis_version:{Farm(idle_servers.address).redis.info()['redis_version']}".encode()

    class Older(socketserver.BaseRequestHandler):
        """The real server under an old version's number, as no such build is to be had."""

        def handle(self):
            with socket.create_connection(("127.0.0.1", real.port)) as server:
                threading.Thread(target=self.copy, args=(server, self.request), daemon=True).start()
                self.copy(self.request, server)

        def copy(self, source, sink):
            with contextlib.suppress(OSError):
                while data := source.recv(65536):
                    sink.sendall(
                        data.replace(version, b"redis_version:6.0.".ljust(len(version), b"1"))
                    )

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Older) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        url = real.url.replace(f":{real.port}/", f":{proxy.server_address[1]}/")
        try:
            with pytest.raises(FarmError, match=r"version 6\.0\.1.*upgrade it to 6\.2"):
                Farm(Address(url, "s3://clfarm")).redis.ping()
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("status", [429, 503])
def test_an_s3_server_that_is_busy_is_asked_again(aws, tmp_path, status):
    (tmp_path / "clfarm").mkdir()
    (tmp_path / "clfarm/key").write_bytes(b"value")
    with serve(tmp_path) as server:
        server.intercept = lambda request: len(server.requests) < 3 and request.refuse(status)
        assert Bucket("s3://clfarm", aws | {"AWS_ENDPOINT_URL": server.url}).get("key") == b"value"
    assert len(server.requests) == 3


def test_a_wrong_clock_is_named(any_farm, monkeypatch):
    late = dt.datetime.now(dt.UTC) - dt.timedelta(days=3)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: late.replace(tzinfo=None))
    monkeypatch.setattr("time.time", late.timestamp)
    for request in (any_farm.store.bucket.get, any_farm.store.bucket.size):
        with pytest.raises(FarmError, match=r"set this machine's clock, which is 72\.0 h behind"):
            request("key")


def test_a_server_whose_disk_is_full_is_not_blamed_on_the_settings(tmp_path):
    with small_disk(tmp_path / "disk", "32m") as disk, Servers(disk) as servers:
        farm = Farm(servers.address)
        farm.redis.ping()
        fill(disk)
        with pytest.raises(FarmError, match="free disk space"):
            farm.store.put_blob(os.urandom(2**20))

        def refusal():
            try:
                farm.redis.set("key", os.urandom(2**16))
            except FarmError as error:
                return error.remedy
            return None

        assert eventually(refusal) == "free disk space or memory on Redis's machine"


def test_a_cache_must_ask_again_for_a_releases_index_but_not_for_its_files(aws):
    prefix = os.urandom(4).hex()
    destination, client = open_destination(f"s3://clfarm/{prefix}"), bucket._client(aws)
    said = []
    for key in ("release/fingerprint.json", "nightly.lock", "files/hash"):
        destination.put(key, b"data")
        said.append(client.head_object(Bucket="clfarm", Key=f"{prefix}/{key}").get("CacheControl"))
    assert said == ["no-cache", "no-cache", "max-age=31536000, immutable"]
