"""A private Redis that loses no acknowledged job when it is killed."""

import socket
from pathlib import Path

from clfarm_workers.local.storage_server import HOST, StorageServer

# With the default `appendfsync everysec`, Redis answers before it writes while the disk is busy.
# `no` writes first and waits for no disk; only a power cut can then lose anything.
_CONFIG = """\
bind {host}
port {port}
requirepass {password}
dir ./
appendonly yes
appendfsync no
save ""
maxmemory-policy noeviction
"""


class RedisServer(StorageServer):
    program = "redis-server"
    grace = 10

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, ports=1, tokens=1)
        (self._password,) = self._access.tokens

    @property
    def url(self) -> str:
        return f"redis://:{self._password}@{HOST}:{self.port}/0"

    def _config(self) -> str:
        return _CONFIG.format(host=HOST, port=self.port, password=self._password)

    def _arguments(self, config: Path) -> list[str]:
        return [str(config)]

    def _answers(self) -> bool:
        # While it loads its data, Redis accepts the password but refuses other commands.
        try:
            with socket.create_connection((HOST, self.port), timeout=2) as connection:
                connection.sendall(f"AUTH {self._password}\r\nDBSIZE\r\n".encode())
                with connection.makefile("rb") as replies:
                    return replies.readline() == b"+OK\r\n" and replies.readline()[:1] == b":"
        except OSError:
            return False
