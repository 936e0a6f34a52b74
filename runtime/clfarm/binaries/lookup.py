"""Looking a program up among the installed binaries, and saying why when it is not there."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from clfarm import settings
from clfarm.binaries.binary import Binary
from clfarm.binaries.folder import Folder
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError, NotPrebuiltError
from clfarm.programs.snapshot import Snapshot
from clfarm.programs.summary import differences, first_kernel
from clfarm.text import one_line

_MOST_DIFFERENCES = 4


class Lookup(NamedTuple):
    """One program looked up for one device."""

    name: str
    hit: bool
    reason: str | None
    """Why it missed; None for a hit on an installed binary."""
    device: str = ""
    program_id: str | None = None
    seconds_saved: float = 0.0
    expected_failure: bool = False
    """The program is installed as one that does not compile, so nothing is lacking."""

    @property
    def missed(self) -> bool:
        return not self.hit and not self.expected_failure


class Answer(NamedTuple):
    lookup: Lookup
    binary: Binary | None = None
    log: str = ""

    def refused(self, reason: str) -> Answer:
        return Answer(self.lookup._replace(hit=False, reason=reason, seconds_saved=0.0))


# Bounded, since a server may build programs for as long as it runs.
_history: deque[Lookup] = deque(maxlen=100_000)


def lookups() -> list[Lookup]:
    """Each lookup of this process, oldest first."""
    return list(_history)


def report(made: Sequence[Lookup]) -> None:
    """Keep the lookups, print them if asked to, and enforce `CLFARM_REQUIRE_PREBUILT`."""
    _history.extend(made)
    if settings.enabled("log") and sys.stderr:
        for lookup in made:
            print(f"clfarm: {describe(lookup)}", file=sys.stderr, flush=True)
    missed = next((lookup for lookup in made if lookup.missed), None)
    if missed and settings.enabled("require_prebuilt"):
        raise NotPrebuiltError(
            f"{missed.name} is not prebuilt for {missed.device}: {missed.reason}",
            "install it, or unset CLFARM_REQUIRE_PREBUILT",
        )


def describe(lookup: Lookup) -> str:
    word = "hit" if lookup.hit else "miss" if lookup.missed else "expected failure"
    outcome = f"{word} {lookup.name} on {lookup.device}"
    return one_line(f"{outcome}: {lookup.reason}" if lookup.reason else outcome)


def look_up(
    name: str, snapshot: Snapshot, fingerprint: Fingerprint, folders: Sequence[Folder]
) -> Answer:
    """The first whole binary among the folders. This loads no driver."""
    damage = None
    for folder in folders:
        try:
            found = folder.read(fingerprint.id, snapshot.id)
        except ClfarmError as error:
            damage = str(error)
            continue
        if found and found[0].failed:
            reason = "it does not compile on the farm either"
            return Answer(Lookup(name, False, reason, fingerprint.device, snapshot.id, 0.0, True))
        if found:
            label, binary = found
            lookup = Lookup(name, True, None, fingerprint.device, snapshot.id, label.seconds)
            return Answer(lookup, binary, label.log)
    reason = damage or _explain(snapshot, fingerprint, folders)
    return Answer(Lookup(name, False, reason, fingerprint.device, snapshot.id))


def _explain(snapshot: Snapshot, fingerprint: Fingerprint, folders: Sequence[Folder]) -> str:
    family = first_kernel(snapshot.texts[0])
    installed = [(folder, built) for folder in folders for built in folder.fingerprints()]
    candidates = []
    for folder, built in installed:
        changed = fingerprint.differences(built)
        other_device = built.platform != fingerprint.platform
        if other_device:
            changed = [f"it is installed for {built.device}, not for this device"]
        if changed and folder.path(built.id, snapshot.id).exists():
            candidates.append((other_device, len(changed), changed))
            continue
        for summary in folder.relatives(built.id, family):
            found = changed + differences(snapshot, summary)
            candidates.append((other_device, len(found), found))
    if candidates:
        found = min(candidates, key=lambda candidate: candidate[:2])[2]
        more = len(found) - _MOST_DIFFERENCES
        return "; ".join(found[:_MOST_DIFFERENCES] + [f"and {more} more"] * (more > 0))
    if not installed:
        return f"nothing is installed in {', '.join(str(folder.root) for folder in folders)}"
    return f"no installed program begins with kernel {family}" if family else "it is not installed"
