"""What Redis and Garage share: a private folder, ports that are kept, and a start that waits."""

import os
import secrets
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from clfarm.errors import FarmError
from clfarm.files import write_atomically
from clfarm_workers.local import state_files
from clfarm_workers.local.background_process import Process
from clfarm_workers.local.tools import server_program

HOST = "127.0.0.1"
_START_SECONDS = 120
_USUAL_START_SECONDS = 2
# Below the ports that Linux gives to outgoing connections, so none takes a stopped server's.
_PORTS = range(15000, 32000)


@dataclass
class Access:
    ports: list[int]
    tokens: list[str]


class StorageServer(ABC):
    """A server on loopback. It keeps its data, credentials and ports from start to start.

    It moves only from a port that something else has taken in the meantime.
    """

    program: str
    grace: float

    def __init__(self, folder: Path, *, ports: int, tokens: int) -> None:
        self.folder = folder.absolute()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.process = Process(self.folder, self.program, self.grace)
        self._file = self.folder / "access.json"
        self._access = state_files.load(self._file, Access) or Access(
            [_free_port() for _ in range(ports)], [secrets.token_hex(32) for _ in range(tokens)]
        )

    @property
    def pid(self) -> int | None:
        return self.process.pid

    @property
    def port(self) -> int:
        return self._access.ports[0]

    def start(self) -> None:
        """Return once it serves. An instance that still runs on this folder is ended first."""
        program = server_program(self.program)
        self.stop()
        try:
            for _ in range(3):
                if self._launch(program):
                    self._prepare()
                    return
                exited = self.process.exit_status is not None
                self.stop()
                if exited and all(map(_is_free, self._access.ports)):
                    break
            raise self._failure(f"did not start: {self.process.last_log_line()}")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.process.stop()

    def _launch(self, program: Path) -> bool:
        """False if it exits, or runs without one of its ports, as after losing a race for one."""
        self._access.ports = _usable(self._access.ports)
        state_files.save(self._file, asdict(self._access))
        config = self.folder / f"{self.program}.conf"
        write_atomically(config, self._config().encode(), mode=0o600)
        # Garage lets its own variables override the file, and logs key ids unless told to be quiet.
        environment = {k: v for k, v in os.environ.items() if k in ("PATH", "LD_LIBRARY_PATH")}
        quiet = {"RUST_LOG": "warn", "NO_COLOR": "1"}
        self.process.start([program, *self._arguments(config)], environment | quiet)
        started = time.monotonic()
        while self.process.exit_status is None:
            answers, waited = self._answers(), time.monotonic() - started
            if (answers or waited > _USUAL_START_SECONDS) and self._lacks_a_port():
                return False
            if answers:
                return self.process.exit_status is None
            if waited > _START_SECONDS:
                raise self._failure(f"did not answer in {_START_SECONDS} s")
            time.sleep(0.02)
        return False

    def _lacks_a_port(self) -> bool:
        """Garage 2.2 keeps running when it cannot open its S3 port or its admin port."""
        ports = set(self._access.ports)
        # The second look is for a server that was just opening its ports.
        for pause in (0, 1):
            time.sleep(pause)
            if len(ports) == 1 or (ports & self.process.listening_ports()) in (set(), ports):
                return False
        return True

    def _failure(self, what: str) -> FarmError:
        return FarmError(f"{self.program} {what}", f"see {self.process.log}")

    @abstractmethod
    def _config(self) -> str:
        """The text of its configuration file; the server runs in `folder`."""

    @abstractmethod
    def _arguments(self, config: Path) -> list[str]: ...

    @abstractmethod
    def _answers(self) -> bool: ...

    def _prepare(self) -> None:  # noqa: B027
        """Whatever must be done to a running server before clients can use it."""


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def _usable(ports: Sequence[int]) -> list[int]:
    """Each that is taken, or is there twice, is replaced by a new one."""
    usable: list[int] = []
    for port in ports:
        stays = port not in usable and _is_free(port)
        usable.append(port if stays else _free_port(besides=[*ports, *usable]))
    return usable


def _free_port(besides: Sequence[int] = ()) -> int:
    for _ in range(100):
        if (port := secrets.choice(_PORTS)) not in besides and _is_free(port):
            return port
    raise FarmError(f"no port can be opened on {HOST}", "check that loopback is up")
