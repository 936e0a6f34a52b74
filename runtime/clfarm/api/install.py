"""Installing from a release: `clfarm.install`, and `clfarm install --lock`."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
from collections.abc import Callable
from pathlib import Path

from clfarm.binaries.folder import Folder
from clfarm.binaries.installation import Installation, check, no_match
from clfarm.binaries.parallel_fetch import fetch_all
from clfarm.binaries.release.reader import Release
from clfarm.binaries.release.release_index import IndexEntry
from clfarm.devices.discovery import discover
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import DamagedError


def install(
    lock: str | os.PathLike[str],
    *,
    mirror: str | os.PathLike[str] | None = None,
    dest: str | os.PathLike[str] | None = None,
    all_devices: bool = False,
    require: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[Installation]:
    """Fetch the binaries that fit this machine from the release that a lock file names.

    `progress` gets the programs done and their total, from other threads. A release that cannot
    be reached or trusted raises `ClfarmError`; one that lacks a device does so only with `require`.
    """
    folder = Folder.default() if dest is None else Folder.at(dest)
    with contextlib.closing(
        Release(Path(lock), None if mirror is None else os.fspath(mirror))
    ) as release:
        fingerprints = release.fingerprints if all_devices else _own_fingerprints()
        total, steps = sum(program_count(release, one) for one in fingerprints), itertools.count(1)

        def advance() -> None:
            if progress:
                progress(next(steps), total)

        done = [install_from_release(release, one, folder, advance) for one in fingerprints]
    check(done, require=require)
    return done


def program_count(release: Release, fingerprint: Fingerprint) -> int:
    index = release.index(fingerprint)
    return len(index.entries) if index else 0


def install_from_release(
    release: Release, fingerprint: Fingerprint, folder: Folder, advance: Callable[[], None]
) -> Installation:
    """A bad file costs only its own program. A bad index, server or disk raises."""
    done, names = Installation(fingerprint, folder), release.lock.programs
    index = release.index(fingerprint)
    if index is None:
        reason = no_match(fingerprint, release.fingerprints)
        here = names.keys() & set(folder.program_ids(fingerprint.id))
        # A name has one id for each kind of device, and any that is here is this device's.
        for name, program_id in {names[i]: i for i in (*names, *here)}.items():
            done.lack(name, program_id, reason)
        return done

    def fetch(entry: IndexEntry) -> None:
        try:
            done.put(entry.program, entry.label, lambda: release.binary(entry))
        except DamagedError as error:
            done.fail(entry.name, entry.program, str(error))
        advance()

    fetch_all(fetch, index.entries, release.parallel, release.close)
    for program_id, reason in index.lacking.items():
        done.lack(names[program_id], program_id, f"the release lacks it, as {reason}")
    return done


def _own_fingerprints() -> list[Fingerprint]:
    found = discover(os.environ)
    for problem in found.problems:
        logging.getLogger("clfarm").warning("%s", problem)
    return found.fingerprints
