"""The compose file's own commands and settings, run as plain processes with no Docker."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from clfarm_workers.local.background_process import Process
from clfarm_workers.local.tools import server_program
from tests.support import drivers

START_ORDER = ("redis", "garage", "bucket", "worker-cpu", "scheduler", "server")


class Host:
    """Stands in for the containers: only their paths, host names and ports are replaced."""

    def __init__(self, root, folder):
        self.folder = folder
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(5)]
            ports = [str(one.getsockname()[1]) for one in sockets]
        self._replacements = {
            **dict(zip(("6379", "3900", "3901", "3903", "8470"), ports, strict=True)),
            "0.0.0.0": "127.0.0.1",
            "redis:": "127.0.0.1:",
            "garage:": "127.0.0.1:",
            "/data": str(folder),
            "/garage": str(server_program("garage")),
            "/var/lib/garage": str(folder / "garage"),
            "/etc/garage.toml": str(folder / "garage.toml"),
            "/opt/clfarm": str(root),
            "$$": "$",
        }
        (folder / "garage.toml").write_text(self.adapt((root / "deploy/garage.toml").read_text()))

    def adapt(self, text):
        pattern = r"\b(?:6379|390[013]|8470)\b|0\.0\.0\.0|\b(?:redis|garage):(?=\d)|\$\$"
        pattern += r"|(?<![\w/])/(?:data|garage|var/lib/garage|etc/garage\.toml|opt/clfarm)\b"
        return re.sub(pattern, lambda match: self._replacements[match[0]], text)

    def command(self, words):
        start = {"python": [sys.executable], "clfarm": [sys.executable, "-m", "clfarm_cli"]}
        start |= {"CMD-SHELL": ["sh", "-c"]}
        first, *rest = map(self.adapt, words[1:] if words[0] == "CMD" else words)
        return [*start.get(first, [first]), *rest]

    def environment(self, variables):
        # What an image would hold: the programs, clfarm and a driver.
        image = {k: v for k, v in os.environ.items() if k == "PYTHONPATH"}
        image |= drivers.variables(self.folder, "pocl")
        path = [server_program("redis-server").parent, *os.get_exec_path()]
        image |= {"PATH": os.pathsep.join(map(str, path)), "HOME": str(self.folder)}
        return image | {name: self.adapt(value) for name, value in variables.items()}

    def run(self, words, variables):
        return subprocess.run(
            self.command(words),
            env=self.environment(variables),
            cwd=self.folder,
            capture_output=True,
            text=True,
        )

    def check(self, service):
        return self.run(service["healthcheck"]["test"], service["environment"])


@pytest.fixture
def started(services, project, pytestconfig):
    """The host, the services, and their processes once each is healthy."""
    host, described, processes = Host(pytestconfig.rootpath, project), services(), {}
    assert set(described) == set(START_ORDER)
    with ExitStack() as running:
        for name in START_ORDER:
            service = described[name]
            assert set(service.get("depends_on", ())) <= set(START_ORDER[: START_ORDER.index(name)])
            if "healthcheck" not in service:
                for _ in range(2):  # Compose runs it again at every `up`.
                    done = host.run(service["command"], service["environment"])
                    assert done.returncode == 0, done.stderr
                continue
            process = processes[name] = Process(
                project, name, grace=0.3 if name == "garage" else 30
            )
            running.callback(process.stop)
            process.start(
                host.command(service["command"]), host.environment(service["environment"])
            )
            deadline = time.monotonic() + 120
            while (check := host.check(service)).returncode:
                assert process.exit_status is None, process.log.read_text()
                assert time.monotonic() < deadline, check.stderr
                time.sleep(0.3)
        yield host, described, processes


def test_the_services_form_a_farm_that_builds_a_kernel(started, project):
    host, described, processes = started
    client = dict(line.split("=", 1) for line in (project / "farm.env").read_text().splitlines())
    (project / "k.cl").write_text("kernel void k(global int *out) { out[0] = 7; }\n")

    submitted = host.run(["clfarm", "submit", "k.cl", "--device", "pocl", "--json"], client)
    assert submitted.returncode == 0, submitted.stderr
    assert [build["status"] for build in json.loads(submitted.stdout)["builds"]] == ["ok"]

    token = host.run(["clfarm", "token", "create", "ci", "--scope", "read"], client).stdout.strip()
    with closing(HTTPConnection(host.adapt("127.0.0.1:8470"), timeout=30)) as connection:
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"})
        assert re.search(
            r"(?m)^clfarm_indexed_builds 1\b", connection.getresponse().read().decode()
        )

    checks = json.loads(host.run(["clfarm", "doctor", "--json"], client).stdout)["checks"]
    assert {one["result"] for one in checks if one["subject"] in ("redis", "bucket")} == {"ok"}

    secrets = re.findall(r"[0-9a-f]{64}", (project / ".env").read_text())
    for process in processes.values():
        assert process.pid, process.log.read_text()
        shown = Path(f"/proc/{process.pid}/cmdline").read_text() + process.log.read_text()
        assert [secret for secret in secrets if secret in shown] == []

    for name in ("worker-cpu", "garage", "redis"):
        processes[name].stop()
        assert host.check(described[name]).returncode != 0
    assert host.check(described["scheduler"]).returncode != 0
    assert "status 503" in host.check(described["server"]).stderr
    processes["server"].stop()
    assert "does not answer" in host.check(described["server"]).stderr
