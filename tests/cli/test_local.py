import json
import os
import shlex
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import key
from clfarm_workers.local import tools
from clfarm_workers.local.connect import is_local, known_address
from clfarm_workers.local.state import FarmFolder
from clfarm_workers.local.watchdog import Backoff
from tests.support import drivers
from tests.support.farm import clean_environment, eventually, processes_of

CLFARM = [sys.executable, "-m", "clfarm_cli"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
NOTE = "Starting the local farm"


def run(*arguments, status=0, **variables):
    done = subprocess.run([*CLFARM, *arguments], env=os.environ | variables, **PIPES)
    assert done.returncode == status, done.stderr
    return done


def processes_in(folder):
    return processes_of(folder.path.parent)


def pid_of(folder, name):
    return folder.read().processes[name].pid


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The folder of a local farm that has never run."""
    environment = clean_environment() | drivers.variables(tmp_path, "pocl")
    for name in os.environ.keys() - environment.keys():
        monkeypatch.delenv(name)
    for name, value in (environment | {"CLFARM_HOME": str(tmp_path / "my home")}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.cl").write_text("kernel void k(global int *out) { out[0] = 7; }\n")
    folder = FarmFolder()
    yield folder
    run("down")
    eventually(lambda: not processes_in(folder))


def submit(*options):
    done = run("submit", "k.cl", "--device", "pocl", "--json", *options)
    return json.loads(done.stdout)["builds"][0]


def test_commands_at_once_start_one_farm_whose_builds_outlive_it(folder):
    commands = [subprocess.Popen([*CLFARM, "env", "--json"], **PIPES) for _ in range(3)]
    printed, notes = zip(*(command.communicate() for command in commands), strict=True)
    assert len(set(printed)) == 1
    assert "".join(notes).count(NOTE) == 1
    address = folder.read().address
    assert json.loads(printed[0]).items() >= address.variables().items()
    assert {one.pid for one in Farm(address).fleet.workers()} == {pid_of(folder, "worker")}
    assert submit()["status"] == "ok"

    secrets = urlsplit(address.redis_url).password, address.aws["AWS_SECRET_ACCESS_KEY"]
    shown = str(processes_in(folder)) + "".join(map(Path.read_text, folder.path.rglob("*.log")))
    assert [secret for secret in secrets if secret in shown] == []
    assert stat.S_IMODE(folder.path.stat().st_mode) == 0o700
    assert stat.S_IMODE((folder.path / "state.json").stat().st_mode) == 0o600

    assert json.loads(run("down", "--json").stdout) == {"stopped": True}
    assert processes_in(folder) == {}
    run("up", "--no-worker")
    assert submit()["cached"]


def test_a_farm_that_was_killed_whole_starts_again_though_its_port_is_taken(folder):
    run("up", "--no-worker")
    before = folder.read()
    Farm(before.address).redis.set("kept", "yes")
    for pid in processes_in(folder):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: folder.read() is None)

    with socket.create_server(("127.0.0.1", urlsplit(before.address.redis_url).port)):
        assert NOTE in run("env").stderr
    after = folder.read()
    assert Farm(after.address).redis.exists("kept")
    assert not after.mode.stays


def test_up_adds_a_worker_and_what_dies_is_restarted(folder):
    run("up", "--no-worker")
    redis_pid = pid_of(folder, "redis-server")
    assert run("env").stderr == ""
    assert Farm(folder.read().address).fleet.workers() == []

    pids = json.loads(run("up", "--json").stdout)["processes"]
    assert pids["redis-server"] == redis_pid
    for name in ("worker", "garage", "redis-server"):
        os.kill(pids[name], signal.SIGKILL)
        eventually(lambda name=name: pid_of(folder, name) != pids[name])
    assert submit()["status"] == "ok"


def test_the_next_command_replaces_a_keeper_that_died(folder):
    pids = json.loads(run("up", "--no-worker", "--json").stdout)["processes"]
    os.kill(pids["keeper"], signal.SIGKILL)
    eventually(lambda: not folder.read().whole())
    assert run("env").stderr == ""
    state = folder.read()
    assert (state.whole(), state.mode.stays) == (True, True)
    assert pid_of(folder, "redis-server") == pids["redis-server"]


def test_a_farm_stops_once_no_command_and_no_job_holds_it(folder, monkeypatch):
    monkeypatch.setenv("CLFARM_IDLE_SECONDS", "0.5")
    hold = "from clfarm_workers.local.connect import connect; connect(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, **PIPES) as command:
        command.stdout.readline()
        time.sleep(1.5)
        assert folder.read().whole()
        workers = [pid for pid, line in processes_in(folder).items() if "-m clfarm_w" in line]
        workers.remove(pid_of(folder, "keeper"))
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)
        submit("--no-wait")
        command.communicate("\n")
    time.sleep(1.5)
    assert folder.read().whole()
    for pid in workers:
        os.kill(pid, signal.SIGCONT)
    eventually(lambda: not processes_in(folder))
    assert folder.read() is None


def test_a_schedule_holds_the_farm_and_brings_the_scheduler(folder):
    hold = (
        "from clfarm_workers.local.connect import *; from clfarm_workers.local.state import Mode; "
    )
    hold += "local_farm(Mode(worker=False)); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", hold],
        env=os.environ | {"CLFARM_IDLE_SECONDS": "0.5"},
        stdin=subprocess.PIPE,
        **PIPES,
    ) as command:
        command.stdout.readline()
        database = Farm(folder.read().address).redis
        assert not pid_of(folder, "scheduler")
        database.hset(key("schedules"), "nightly", "{}")
        eventually(lambda: pid_of(folder, "scheduler"))
        command.communicate("\n")
    time.sleep(1.5)
    assert folder.read().whole()
    database.delete(key("schedules"))
    eventually(lambda: not processes_in(folder))


def test_a_farm_that_up_started_stays_until_its_folder_is_deleted(folder):
    run("up", "--no-worker", CLFARM_IDLE_SECONDS="0.2")
    time.sleep(1.5)
    assert folder.read().whole()
    first = folder.read().processes["redis-server"]
    shutil.rmtree(folder.path / "redis", ignore_errors=True)
    eventually(lambda: pid_of(folder, "redis-server") not in (0, first.pid))
    assert not first.alive()
    shutil.rmtree(folder.path, ignore_errors=True)
    eventually(lambda: not processes_in(folder))


def test_a_process_whose_files_were_deleted_is_ended_and_replaced(folder):
    run("up", CLFARM_IDLE_SECONDS="0.2")

    def ends_without_its_pid_file(name, inside=""):
        first = folder.read().processes[name]
        with folder.control():
            (folder.path / inside / f"{name}.pid").unlink()
        eventually(lambda: pid_of(folder, name) not in (0, first.pid))
        return not first.alive()

    assert ends_without_its_pid_file("worker")
    assert ends_without_its_pid_file("redis-server", "redis")
    # This one has to wait for its restart, since a server has just had one.
    assert ends_without_its_pid_file("garage", "garage")


def test_a_start_that_is_killed_leaves_no_process(folder):
    with subprocess.Popen([*CLFARM, "env"], **PIPES) as command:
        eventually((folder.path / "worker.pid").exists)
        command.kill()
    eventually(lambda: not processes_in(folder))


def test_a_worker_that_cannot_start_is_one_line_that_names_its_log(folder):
    (line,) = run("up", status=3, CLFARM_LEASE_SECONDS="long").stderr.splitlines()
    assert "CLFARM_LEASE_SECONDS: 'long' is not a time" in line
    assert line.endswith(f"see {folder.path}/worker.log")
    assert processes_in(folder) == {}


@pytest.mark.parametrize("icd", [None, "libmissing.so"], ids=["no driver", "no device"])
def test_a_machine_without_a_device_gets_pocl_and_env_hands_it_on(icd, folder, monkeypatch):
    if not tools.pocl_bundle().installed():
        pytest.skip("PoCL has not been downloaded; .ci/tools does that")
    Path("vendors").mkdir()
    if icd:
        Path("vendors/broken.icd").write_text(icd)
    monkeypatch.setenv("OCL_ICD_VENDORS", "vendors")
    version = "import pyopencl; print(pyopencl.get_platforms()[0].version)"
    script = f'eval "$({shlex.join(CLFARM)} env)"; {shlex.join([sys.executable, "-c", version])}'
    assert "PoCL 7.1" in subprocess.run(["sh", "-c", script], check=True, **PIPES).stdout
    if not icd:
        assert submit()["status"] == "ok"


def test_connecting_to_a_running_farm_imports_nothing_slow(folder):
    run("up", "--no-worker")
    script = "import sys, clfarm_workers.local.connect as c; c.connect(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, **PIPES).stdout.split()
    assert {"rattler", "boto3", "celery", "rich", "pyopencl"} & set(modules) == set()


def test_env_names_the_local_farm_and_overrides_what_the_shell_holds_for_another_s3(
    folder, monkeypatch
):
    run("up", "--no-worker")
    printed = run("env", "--json", AWS_SESSION_TOKEN="t", AWS_ENDPOINT_URL_S3="http://127.0.0.1:1")
    variables = json.loads(printed.stdout)
    assert variables["AWS_SESSION_TOKEN"] == ""
    assert variables["AWS_ENDPOINT_URL_S3"] == variables["AWS_ENDPOINT_URL"]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert is_local(known_address())
    monkeypatch.setenv("CLFARM_REDIS_URL", "redis://:other@127.0.0.1:1/0")
    assert not is_local(known_address())


def test_down_with_no_farm_says_so_and_makes_nothing(folder):
    assert run("down").stdout == "The local farm was not running.\n"
    assert not folder.path.exists()


def test_a_bad_idle_time_is_refused(folder):
    assert "'soon' is not a time" in run("up", status=2, CLFARM_IDLE_SECONDS="soon").stderr
    assert processes_in(folder) == {}


def test_what_keeps_dying_is_restarted_less_and_less_often():
    backoff = Backoff()
    starts = [second for second in range(200) if backoff.allows(second)]
    assert starts == [0, 1, 3, 7, 15, 31, 63, 123, 183]
    assert [second for second in range(1000, 1004) if backoff.allows(second)] == [1000, 1001, 1003]
