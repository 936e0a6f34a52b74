"""`clfarm.install`: this machine's binaries, from a release."""

import contextlib
import logging
import os
from collections.abc import Callable
from pathlib import Path

from clfarm.binaries.family_install import all_fingerprints, install_with_families
from clfarm.binaries.folder import Folder
from clfarm.binaries.installation import Installation, check
from clfarm.binaries.release.reader import Release
from clfarm.deadline import Deadline
from clfarm.devices.discovery import discover
from clfarm.errors import InputError


def install(
    lock: str | os.PathLike[str],
    *,
    mirror: str | os.PathLike[str] | None = None,
    dest: str | os.PathLike[str] | None = None,
    all_devices: bool = False,
    require: bool = False,
    progress: Callable[[int, int], None] | None = None,
    deadline: float | None = None,
) -> list[Installation]:
    """Fetch the binaries that fit this machine from the release that a lock file names.

    `progress` gets the programs done and their total, from other threads. A release that cannot
    be reached or trusted raises `ClfarmError`; one that lacks a device does so only with `require`.
    `deadline` is in seconds. Downloads that pass it raise too, and what is installed by then stays.
    """
    if deadline is not None and not 0 < deadline < 1e9:
        raise InputError(f"deadline={deadline!r} is not a duration", "give seconds, above 0")
    limit = None if deadline is None else Deadline(deadline)
    folder = Folder.default() if dest is None else Folder.at(dest)
    mirror = None if mirror is None else os.fspath(mirror)
    release = Release(Path(lock), mirror, deadline=(lambda: limit) if limit else None)
    with contextlib.closing(release):
        if all_devices:
            done = [Installation(one, folder) for one in all_fingerprints(release)]
        else:
            done = _own_devices(folder)
        install_with_families(release, done, os.environ, progress)
    check(done, require=require)
    return done


def _own_devices(folder: Folder) -> list[Installation]:
    found = discover(os.environ)
    for problem in found.problems:
        logging.getLogger("clfarm").warning("%s", problem)
    return [
        Installation(one, folder, family=found.families.get(one.id)) for one in found.fingerprints
    ]
