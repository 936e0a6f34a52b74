"""An install for one device: what it writes, and what it did."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from clfarm.binaries.binary import Binary
from clfarm.binaries.folder import Folder, Label
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError, NotPrebuiltError


@dataclass
class Installation:
    """Several threads may fill one."""

    fingerprint: Fingerprint
    folder: Folder
    installed: list[str] = field(default_factory=list)
    """The names of the programs whose binaries were written now."""
    present: list[str] = field(default_factory=list)
    """Those that were there already."""
    built: list[str] = field(default_factory=list)
    """Those of `installed` that this machine compiled."""
    expected_failures: list[str] = field(default_factory=list)
    """Those that do not compile on this device, and are not meant to."""
    missing: dict[str, str] = field(default_factory=dict)
    """Those that an application will still compile, each with the reason."""
    unfinished: dict[str, str] = field(default_factory=dict)
    """Those that will still compile at their first launch, each with the reason."""
    faults: list[str] = field(default_factory=list)
    """Why a binary that should be there is not. Unlike the lack of one, this is an error."""
    seconds_saved: float = 0.0

    def __post_init__(self) -> None:
        self._counting = threading.Lock()
        self._described = False

    def put(self, program_id: str, label: Label, fetch: Callable[[], Binary]) -> None:
        """Install a binary. It is fetched only if the folder does not hold it whole."""
        folder, fingerprint = self.folder, self.fingerprint
        found = folder.label(fingerprint.id, program_id)
        # Two applications may know one program by different names.
        new = found is None or found._replace(name=label.name) != label
        try:
            self._describe()
            if new and label.failed:
                folder.write_failure(fingerprint, program_id, label.name, label.summary)
            elif new:
                folder.write(fingerprint, program_id, label, fetch())
        except OSError as error:
            raise ClfarmError(
                f"cannot write to {folder.root}: {error.strerror}",
                "make room or allow it, or choose another folder with --dest; what is installed"
                " is whole",
            ) from error
        self._count(label, new=new)

    def lack(self, name: str, program_id: str, reason: str) -> None:
        """Note that a program is not on offer. An earlier install may have left it, though."""
        if found := self.folder.label(self.fingerprint.id, program_id):
            self._count(found._replace(name=name), new=False)
        else:
            self.missing[name] = reason

    def fail(self, name: str, program_id: str, fault: str) -> None:
        self.faults.append(f"{name} is not installed: {fault}")
        self.lack(name, program_id, fault.partition(";")[0])

    def _describe(self) -> None:
        with self._counting:
            if not self._described:
                self.folder.sweep(self.fingerprint.id)
                if self.fingerprint not in self.folder.fingerprints():
                    self.folder.describe(self.fingerprint)
                self._described = True

    def _count(self, label: Label, *, new: bool) -> None:
        names = self.expected_failures if label.failed else self.installed if new else self.present
        with self._counting:
            names.append(label.name)
            self.missing.pop(label.name, None)
            self.seconds_saved += label.seconds
            if label.unfinished:
                self.unfinished[label.name] = label.unfinished


def check(done: Sequence[Installation], *, require: bool) -> None:
    """Raise for any fault; with `require`, also for whatever an application will still compile."""
    if faults := sorted(fault for one in done for fault in one.faults):
        raise ClfarmError(faults[0] + (f" (and {len(faults) - 1} more)" if faults[1:] else ""))
    if not require:
        return
    if not done:
        raise NotPrebuiltError("there is no OpenCL device to install for", "install its driver")
    for one in done:
        for name, reason in sorted(one.missing.items()):
            raise NotPrebuiltError(
                f"{name} is not prebuilt for {one.fingerprint.device}: {reason}",
                "clfarm install --build-missing compiles it on this machine",
            )


def no_match(fingerprint: Fingerprint, offered: list[Fingerprint]) -> str:
    """Why none of the offered fingerprints fits, by the fields of the nearest."""
    alike = [other for other in offered if other.platform == fingerprint.platform]
    if not alike:
        devices = ", ".join(sorted({other.device for other in offered})) or "no device"
        return f"nothing is built for platform {fingerprint.platform}, only for {devices}"
    nearest = min((fingerprint.differences(other) for other in alike), key=len)
    return "; ".join(nearest)
