import os
import signal
import socket
import stat
import subprocess
from pathlib import Path

import boto3
import pytest
import redis

from clfarm.errors import DamagedError, FarmError, NewerFormatError
from clfarm_workers.local import state_files
from clfarm_workers.local.background_process import Process, ProcessId
from clfarm_workers.local.garage_server import GarageServer
from clfarm_workers.local.redis_server import RedisServer
from clfarm_workers.local.servers import Servers


def s3_client(address):
    return boto3.client(
        "s3",
        endpoint_url=address.aws["AWS_ENDPOINT_URL"],
        region_name=address.aws["AWS_DEFAULT_REGION"],
        aws_access_key_id=address.aws["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=address.aws["AWS_SECRET_ACCESS_KEY"],
    )


def read_back(address):
    body = s3_client(address).get_object(Bucket="clfarm", Key="kept")["Body"].read()
    return redis.Redis.from_url(address.redis_url).get("kept"), body


def listening_hosts(pid):
    sockets = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir() if link.exists()}
    tables = [path for path in map(Path, ("/proc/net/tcp", "/proc/net/tcp6")) if path.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1][:-5] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


@pytest.fixture
def pair(tmp_path):
    with Servers(tmp_path / "it's a farm") as pair:
        redis.Redis.from_url(pair.address.redis_url).set("kept", b"job")
        s3_client(pair.address).put_object(Bucket="clfarm", Key="kept", Body=b"binary" * 9999)
        yield pair


def test_killed_servers_come_back_at_their_address_with_their_data(pair):
    address = pair.address
    for server in (pair.redis, pair.garage):
        os.kill(server.pid, signal.SIGKILL)
        server.start()
    assert pair.address == address
    assert read_back(address) == (b"job", b"binary" * 9999)


def test_servers_move_from_ports_that_others_have_taken(pair):
    pair.stop()
    assert (pair.redis.pid, pair.garage.pid) == (None, None)
    with (
        socket.create_server(("127.0.0.1", pair.redis.port)),
        socket.create_server(("127.0.0.1", pair.garage.port)),
        Servers(pair.redis.folder.parent) as again,
    ):
        assert read_back(again.address) == (b"job", b"binary" * 9999)


@pytest.mark.parametrize("taken", range(3), ids=["s3", "rpc", "admin"])
def test_garage_moves_from_a_port_that_is_taken_as_it_starts(taken, tmp_path, monkeypatch):
    garage, rivals = GarageServer(tmp_path), []
    start = garage.process.start

    def start_too_late(*arguments):
        if not rivals:
            port = state_files.load(tmp_path / "access.json", dict)["ports"][taken]
            rivals.append(socket.create_server(("127.0.0.1", port)))
        start(*arguments)

    monkeypatch.setattr(garage.process, "start", start_too_late)
    try:
        garage.start()
        ports = state_files.load(tmp_path / "access.json", dict)["ports"]
        assert rivals[0].getsockname()[1] not in ports
        assert s3_client(garage).list_objects_v2(Bucket="clfarm")["KeyCount"] == 0
    finally:
        garage.stop()
        rivals[0].close()


def test_no_two_of_a_servers_ports_are_the_same(pair):
    pair.stop()
    file = pair.garage.folder / "access.json"
    access = state_files.load(file, dict)
    state_files.save(file, access | {"ports": [pair.garage.port] * 3})
    with Servers(pair.redis.folder.parent) as again:
        assert again.address == pair.address
        assert read_back(again.address) == (b"job", b"binary" * 9999)
    assert len(set(state_files.load(file, dict)["ports"])) == 3


def test_servers_are_private(pair):
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(f"redis://127.0.0.1:{pair.redis.port}").get("kept")
    for server in (pair.redis, pair.garage):
        assert listening_hosts(server.pid) == {"0100007F"}
        files = [path for path in server.folder.rglob("*") if path.is_file()]
        assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
        shown = Path(f"/proc/{server.pid}/cmdline").read_text() + server.process.log.read_text()
        tokens = state_files.load(server.folder / "access.json", dict)["tokens"]
        assert [token for token in tokens if token[:24] in shown] == []


def test_a_server_that_was_left_behind_is_ended_by_the_next(tmp_path):
    first = RedisServer(tmp_path)
    first.start()
    left_behind = first.process.identity
    second = RedisServer(tmp_path)
    try:
        second.start()
        assert not left_behind.alive()
        assert second.url == first.url
    finally:
        second.stop()
        first.stop()


def test_a_server_that_cannot_start_names_its_log(tmp_path):
    (tmp_path / "appendonlydir").mkdir()
    (tmp_path / "appendonlydir/appendonly.aof.manifest").write_text("nonsense\n")
    with pytest.raises(FarmError, match=r"redis-server did not start: .*; see .*server\.log$"):
        RedisServer(tmp_path).start()


def test_a_process_that_was_given_a_recorded_id_is_left_alone(tmp_path):
    with subprocess.Popen(["sleep", "60"]) as bystander:
        state_files.save(
            tmp_path / "worker.pid", ProcessId(bystander.pid, "another boot/1")._asdict()
        )
        worker = Process(tmp_path, "worker", grace=0)
        assert worker.pid is None
        worker.stop()
        assert bystander.poll() is None
        bystander.kill()


@pytest.mark.parametrize(
    ("text", "error"), [('{"version": 2}', NewerFormatError), ('{"vers', DamagedError)]
)
def test_credentials_that_cannot_be_read_are_not_overwritten(text, error, tmp_path):
    (tmp_path / "access.json").write_text(text)
    with pytest.raises(error):
        RedisServer(tmp_path)
    assert (tmp_path / "access.json").read_text() == text
