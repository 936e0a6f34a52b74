"""Machines for the fault run: network namespaces, each joined to ours by a link that can be cut."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ISOLATED = (
    *("unshare", "--user", "--map-root-user", "--net"),
    *("--pid", "--fork", "--kill-child", "--mount-proc"),
)
"""Runs a command with no route to any network. When it ends, so does all that it started."""

# The servers listen on our loopback, which these links may therefore carry.
_OUR_END = """
ip link add name {link} type veth peer name wire netns {pid}
ip address add {net}.1/24 dev {link}
echo 1 > /proc/sys/net/ipv4/conf/{link}/route_localnet
ip link set {link} up
"""
_ITS_END = """
hostname {link}
ip address add {net}.2/24 dev wire
echo 1 > /proc/sys/net/ipv4/conf/wire/route_localnet
ip link set wire up
ip route add 127.0.0.1 via {net}.1
"""


class Machine:
    def __init__(self, number: int, folder: Path, environment: Mapping[str, str]) -> None:
        self.name = f"machine{number}"
        self.log, self._environment = folder / f"{self.name}.log", environment
        command = ["unshare", "--net", "--uts", "sh", "-c", "echo; exec sleep infinity"]
        self.holder = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self.holder.stdout
        self.holder.stdout.readline()
        self._inside = ("nsenter", "--target", str(self.holder.pid), "--net", "--uts")
        names = {"link": self.name, "pid": self.holder.pid, "net": f"10.0.{number}"}
        subprocess.run(["sh", "-ec", _OUR_END.format(**names)], check=True)
        subprocess.run([*self._inside, "sh", "-ec", _ITS_END.format(**names)], check=True)
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "clfarm_cli", "worker", "--no-offline", "--jobs", "1"]
        with self.log.open("a") as log:
            self.worker = subprocess.Popen(
                [*self._inside, *command],
                env=self._environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def send(self, number: signal.Signals) -> None:
        os.killpg(self.worker.pid, number)

    def link(self, state: str) -> None:
        subprocess.run(["ip", "link", "set", self.name, state], check=True)
