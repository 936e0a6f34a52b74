"""What a folder of installed binaries holds, and which of it this machine can no longer use."""

import contextlib
import shutil
from collections.abc import Sequence
from typing import NamedTuple, Self

from clfarm.binaries.binary import Label
from clfarm.binaries.folder import Folder
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError


class DeviceFolder(NamedTuple):
    """One fingerprint's part of a folder."""

    folder: Folder
    fingerprint: Fingerprint
    labels: dict[str, Label]
    """By program id."""
    unusable: list[str]
    """Why, for each file that is damaged or of a later format."""
    size: int

    @classmethod
    def read(cls, folder: Folder, fingerprint: Fingerprint) -> Self:
        labels, unusable, size = {}, [], 0
        for program_id in folder.program_ids(fingerprint.id):
            with contextlib.suppress(OSError):
                size += folder.path(fingerprint.id, program_id).stat().st_size
            try:
                if found := folder.read(fingerprint.id, program_id):
                    labels[program_id] = found[0]
            except ClfarmError as error:
                unusable.append(str(error))
        return cls(folder, fingerprint, labels, unusable, size)

    def gone(self, here: Sequence[Fingerprint]) -> bool:
        """Whether no device of this machine can use it, whatever variables are set."""
        fields = self.fingerprint.fields
        names = list(fields)
        if self.fingerprint.variables:
            # Some variables change the device's name and version too.
            names = ["platform", "driver"]
        return not any(all(f.fields.get(n) == fields.get(n) for n in names) for f in here)

    def remove(self) -> None:
        shutil.rmtree(self.folder.root / self.fingerprint.id)


def device_folders(folders: Sequence[Folder]) -> list[DeviceFolder]:
    return [
        DeviceFolder.read(folder, fingerprint)
        for folder in {folder.root: folder for folder in folders}.values()
        for fingerprint in sorted(folder.fingerprints(), key=lambda one: (one.device, one.id))
    ]
