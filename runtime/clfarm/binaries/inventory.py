"""What a folder of installed binaries holds, and which of it this machine can no longer use."""

import contextlib
import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from clfarm.binaries.binary import Label
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.binaries.manifest_folder import prune_manifests
from clfarm.devices.discovery import Discovered
from clfarm.devices.family import Family
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError
from clfarm.system import host


class DeviceFolder(NamedTuple):
    """One fingerprint's part of a folder."""

    folder: Folder
    fingerprint: Fingerprint
    labels: dict[str, Label]
    """By program id."""
    unusable: list[str]
    """Why, for each file that is damaged or of a later format."""
    size: int
    family: Family | None = None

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
        part = FamilyFolder.read(folder, fingerprint.id)
        return cls(folder, fingerprint, labels, unusable, size, part and part.family)

    def gone(self, here: Discovered) -> bool:
        """Whether no device of this machine can use it, whatever variables are set."""
        if self.family and any(
            self.family.could_serve(one, here.families.get(one.id)) for one in here.fingerprints
        ):
            return False
        if self.fingerprint.is_family:
            return True
        fields = self.fingerprint.fields
        names = list(fields)
        if self.fingerprint.variables:
            # Some variables change the device's name and version too.
            names = ["platform", "driver"]
        return not any(
            all(one.fields.get(n) == fields.get(n) for n in names) for one in here.fingerprints
        )

    def remove(self) -> None:
        """A binary that Windows will not let go stays, with what the next prune finds it by."""
        place = self.folder.root / self.fingerprint.id

        def unless_in_use(function: object, path: str, details: Any) -> None:
            if not host.is_in_use(details[1]):
                raise details[1]

        shutil.rmtree(place, onerror=unless_in_use)
        if place.exists():
            self.folder.describe(self.fingerprint)
        prune_manifests(self.folder)


def device_folders(folders: Sequence[Folder]) -> list[DeviceFolder]:
    return [
        DeviceFolder.read(folder, fingerprint)
        for folder in {folder.root: folder for folder in folders}.values()
        for fingerprint in sorted(folder.fingerprints(), key=lambda one: (one.device, one.id))
    ]
