"""What passes between the supervisor and the process of one device."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from clfarm_workers.builder.local_device import LocalDevice

DRIVER_CHANGED = 75
"""The exit status that asks the supervisor to look at the devices again."""

FileStates = dict[str, tuple[int, int, int]]


def file_states(paths: Iterable[str]) -> FileStates:
    """What differs once a file has been replaced, changed or removed."""
    states = {}
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            states[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
    return states


class WorkerConfig(msgspec.Struct, frozen=True):
    """It holds no secret, so it can lie in a file."""

    local: LocalDevice
    worker: str
    supervisor: int
    folder: str
    slots: int
    memory: int
    lease_seconds: float
    files: FileStates
    """An offline compiler's, as they were when its version was read."""

    @property
    def paused(self) -> Path:
        """A file that exists while the device takes no jobs, after a fault of the machine."""
        return Path(self.folder, f"{self.local.device.queue}.paused")

    @property
    def heartbeat(self) -> Path:
        """A file that the device's process keeps making, and the supervisor keeps removing."""
        return Path(self.folder, f"{self.local.device.queue}.heartbeat")

    @property
    def stop_file(self) -> Path:
        """A file that asks the device's process to stop, where a signal cannot."""
        return Path(self.folder, f"{self.local.device.queue}.stop")

    @property
    def threads(self) -> int:
        """More than the slots, so that one build compiles while another uploads.

        An assembler's job is mostly spent without a slot, waiting for its front end or uploading.
        """
        if self.local.device.assembles:
            return 3 * self.slots
        return self.slots + 1 + self.slots // 4
