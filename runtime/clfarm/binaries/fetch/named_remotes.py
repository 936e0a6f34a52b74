"""The sources that were named. Loading a client takes longer than a hit, so that is put off."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from clfarm import settings
from clfarm.binaries import cache_size
from clfarm.binaries.binary import Label
from clfarm.binaries.fetch.launch_report import LaunchReport
from clfarm.binaries.fetch.pause import Pause
from clfarm.binaries.fetch.remote import Remote, TimeLimits
from clfarm.binaries.fetch.wanted import WantedBinary
from clfarm.binaries.server.address import ServerAddress
from clfarm.errors import InputError

if TYPE_CHECKING:
    from clfarm.binaries.fetch.from_server import ServerRemote
    from clfarm.programs.sizes import Sizes

SourceKind = Literal["release", "server"]
application = "".join(os.path.basename(word) for word in sys.argv[:1])
"""What the farm calls this process's submissions. `clfarm run` puts its command's name here."""
# With the time to load the HTTP client, a source that does not answer costs under a second.
_PATIENCE_SECONDS = 0.7
# Processes that wait together must not follow their one compile with another.
_SETTLED_SECONDS = 600
_servers: dict[tuple[int, ServerAddress, TimeLimits], ServerRemote] = {}


class NamedSource(NamedTuple):
    identity: tuple[str, ...]
    """A pause is for this, so that a new token or release is tried at once."""
    open: Callable[[], Remote]


def release_source(lock_file: Path | None, program_id: str) -> NamedSource | None:
    """None if no release is meant to have the program."""
    if lock_file is None:
        return None
    from clfarm.binaries.release.lock_file import LockFile

    if program_id not in (lock := LockFile.read(lock_file)).programs:
        return None
    patience = _patience()

    def open_release() -> Remote:
        from clfarm.binaries.fetch.from_release import release_remote

        return release_remote(lock_file, lock.release, patience)

    return NamedSource((lock.url, lock.release, str(lock_file.parent)), open_release)


def server_source() -> NamedSource | None:
    if not (address := _address()):
        return None
    return NamedSource(_identity(address), partial(_server, address, _limits()))


def report_of_hit(
    wanted: WantedBinary, target: str, label: Label, age: float
) -> LaunchReport | None:
    """For a fetched binary. Its build is at least `age` seconds old."""
    with contextlib.suppress(InputError):
        address, limits = _address(), _limits()
        settled = not limits.wait or age > _SETTLED_SECONDS
        if address and address.token.scope == "submit" and settled:
            send = partial(_improve, address, limits, wanted, target)
            return LaunchReport(wanted, send, label.launches)
    return None


def finish() -> None:
    """The application has ended: wait for no build, and send what is left to send."""
    for (pid, *_), remote in _servers.copy().items():
        if pid == os.getpid():
            remote.finish()


def _improve(
    address: ServerAddress,
    limits: TimeLimits,
    wanted: WantedBinary,
    target: str,
    sizes: Sizes,
    delay: float,
) -> None:
    if not Pause(*_identity(address)).reason():
        _server(address, limits).sender.send(wanted, target, sizes, delay)
        # Made to look old, it is asked for again at the next start.
        os.utime(cache_size.fetched_folder().path(target, wanted.snapshot.id), (time.time(), 0))


def _server(address: ServerAddress, limits: TimeLimits) -> ServerRemote:
    """One for each process, since a forked child must not use its parent's connections."""
    if (name := (os.getpid(), address, limits)) not in _servers:
        from clfarm.binaries.fetch.from_server import ServerRemote

        remote = ServerRemote(address, limits, application, Pause(*_identity(address)))
        _servers.setdefault(name, remote)
        atexit.register(finish)
    return _servers[name]


def _address() -> ServerAddress | None:
    """A broken config file is the lookup's to report."""
    return ServerAddress.configured() if settings.enabled("url") else None


def _identity(address: ServerAddress) -> tuple[str, str]:
    return address.url, address.token.digest


def _patience() -> float:
    return settings.seconds("fetch_seconds", _PATIENCE_SECONDS)


def _limits() -> TimeLimits:
    return TimeLimits(_patience(), settings.seconds("wait", 0.0, least=0))
