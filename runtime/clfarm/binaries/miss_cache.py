"""What a miss compiled, kept for drivers that have no cache of their own."""

import contextlib
import os

from clfarm import settings
from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.folder import Folder
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError
from clfarm.programs.snapshot import Snapshot
from clfarm.units import parse_bytes

DEFAULT_SIZE = "512M"


def applies(snapshot: Snapshot, fingerprint: Fingerprint) -> bool:
    # An application's compiler is not confined, so a macro may reach a header that the id missed.
    return not fingerprint.driver.keeps_cache and not snapshot.program.widened


def recall(snapshot: Snapshot, fingerprint: Fingerprint) -> tuple[Label, Binary] | None:
    with contextlib.suppress(ClfarmError):
        if applies(snapshot, fingerprint) and (
            found := _folder().read(fingerprint.id, snapshot.id)
        ):
            with contextlib.suppress(OSError):
                os.utime(_folder().path(fingerprint.id, snapshot.id))
            return found
    return None


def keep(snapshot: Snapshot, fingerprint: Fingerprint, label: Label, code: bytes) -> None:
    """Store a binary if there is room and a home, dropping those unused for longest."""
    with contextlib.suppress(OSError, ClfarmError):
        folder = _folder()
        size = settings.value("kept_size") or DEFAULT_SIZE
        room = 0 if size == "0" else parse_bytes(size)
        if len(code) > room:
            return
        folder.write(fingerprint, snapshot.id, label, Binary(code), explains_misses=False)
        files = [(path.stat(), path) for path in folder.root.glob("*/*.bin")]
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            room -= status.st_size
            if room < 0:
                path.unlink(missing_ok=True)


def _folder() -> Folder:
    return Folder(settings.home() / "kept")
