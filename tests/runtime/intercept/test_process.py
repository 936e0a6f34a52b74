"""`clfarm run` stands between a shell and a command, and neither should notice."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.layer.machine import RUN, Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_streams_arguments_and_status_pass_through(machine):
    script = 'cat; printf "%s|" "$@" >&2; exit 7'
    ran = machine.run("sh", "-c", script, "sh", "--stats", "--", "a b", input="in", flags=())
    assert ran == (7, "in", "--stats|--|a b|")


def test_the_two_dashes_can_be_left_out(machine):
    assert machine.bare(*RUN, "echo", "--stats") == (0, "--stats\n", "")


def test_open_files_and_signal_settings_are_inherited(machine):
    # Only the first 28 signals, as the C library sets two later ones for itself.
    look = "grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -c 18-; ls /proc/self/fd"
    outer = ["sh", "-c", 'trap "" HUP; "$@" 7</dev/null', "sh"]
    bare, wrapped = (machine.bare(*outer, *run, "sh", "-c", look) for run in ([], [*RUN, "--"]))
    assert "7" in bare.stdout.split()
    assert wrapped == bare


def test_the_environment_gains_only_what_serving_needs(machine):
    bare, wrapped = (
        set(ran.stdout.splitlines()) for ran in (machine.bare("env"), machine.run("env"))
    )
    changed = {line.partition("=")[0] for line in bare ^ wrapped}
    loading = {"PYTHONPATH", "OPENCL_LAYERS", "LD_LIBRARY_PATH", "OCL_ICD_PLATFORM_SORT"}
    loading.add("OCL_ICD_FILENAMES")
    assert changed - loading == {"CLFARM_RUN_SOCKET", "CLFARM_RUN_RECORDS"}


def test_death_by_a_signal_is_passed_on(machine):
    assert machine.run("sh", "-c", "kill -TERM $$").status == -signal.SIGTERM


@pytest.mark.parametrize("name", ["TERM", "INT", "USR1"])
def test_a_signal_reaches_the_command(machine, name):
    script = f"trap 'exit 9' {name}; echo ready; while :; do sleep 0.02; done"
    command = ["env", "--default-signal", *RUN, "--", "sh", "-c", script]
    with subprocess.Popen(command, env=machine.environ, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.Signals[f"SIG{name}"])
    assert process.returncode == 9


def test_ctrl_c_reaches_the_command_once(machine):
    code = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready")
signal.sigwait([signal.SIGINT])
raise SystemExit(1 if signal.sigtimedwait([signal.SIGINT], 0.5) else 5)
"""
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", *RUN, "--", sys.executable, "-c", code]
    with subprocess.Popen(command, env=machine.environ, stdin=theirs, stdout=theirs) as process:
        os.read(ours, 100)
        # Stopped, so that a second signal could not merge with the terminal's.
        process.send_signal(signal.SIGSTOP)
        os.write(ours, b"\x03")
        while b"^C" not in os.read(ours, 100):
            pass
        process.send_signal(signal.SIGCONT)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 5


def test_a_missing_command_is_one_line_and_leaves_nothing(machine, tmp_path):
    (tmp_path / "tmp").mkdir()
    ran = machine.run("no-such-command", TMPDIR=str(tmp_path / "tmp"))
    assert ran.status == 127
    assert ran.stderr.startswith("clfarm: cannot run no-such-command: No such file")
    assert not list((tmp_path / "tmp").iterdir())


def test_a_bad_recording_stops_the_run_before_the_command(machine):
    (machine.recording / "programs").mkdir(parents=True)
    (machine.recording / "programs" / "k.json").write_text("<<<<<<< HEAD")
    ran = machine.record("echo", "ran")
    assert (ran.status, ran.stdout) == (2, "")
    assert "k.json is damaged" in ran.stderr


def test_stats_say_when_nothing_was_served(machine):
    assert "nothing was served" in machine.run("true", flags=["--stats"]).stderr


_MANY_CONNECTIONS = """
import os, resource, socket
from clfarm.intercept.hook.wire import Channel
Channel().ask([b"started"])
hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
if os.environ["HARD"]:
    resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (32, 32))
builds = [socket.socket(socket.AF_UNIX) for _ in range(40)]
for build in builds:
    build.connect_ex(os.environ["CLFARM_RUN_SOCKET"])
print(Channel().ask([b"started"]))
"""


def test_more_builds_at_once_than_open_files_are_served_or_reported(machine):
    limited = ["sh", "-c", 'ulimit -Sn 32; exec "$@"', "sh"]
    command = [*limited, *RUN, "--", sys.executable, "-c", _MANY_CONNECTIONS]
    assert machine.bare(*command, HARD="") == (0, "[b'done']\n", "")
    assert "later builds were not served: " in machine.bare(*command, HARD="1").stderr
