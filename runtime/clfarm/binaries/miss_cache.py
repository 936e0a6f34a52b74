"""What a miss compiled, kept for drivers that have no cache of their own."""

import contextlib

from clfarm.binaries import cache_size
from clfarm.binaries.binary import Binary, Label
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError
from clfarm.programs.snapshot import Snapshot


def applies(snapshot: Snapshot, fingerprint: Fingerprint) -> bool:
    # An application's compiler is not confined, so a macro may reach a header that the id missed.
    return not fingerprint.driver.keeps_cache and not snapshot.program.widened


def recall(snapshot: Snapshot, fingerprint: Fingerprint) -> tuple[Label, Binary] | None:
    with contextlib.suppress(ClfarmError):
        folder = cache_size.kept_folder()
        if applies(snapshot, fingerprint) and (found := folder.read(fingerprint.id, snapshot.id)):
            cache_size.note_use(folder.path(fingerprint.id, snapshot.id))
            return found
    return None


def keep(snapshot: Snapshot, fingerprint: Fingerprint, label: Label, code: bytes) -> None:
    """Store a binary, if there is room and a home."""
    with contextlib.suppress(OSError, ClfarmError):
        if len(code) <= cache_size.room():
            folder = cache_size.kept_folder()
            folder.write(fingerprint, snapshot.id, label, Binary(code))
            cache_size.note_written(folder.path(fingerprint.id, snapshot.id))
