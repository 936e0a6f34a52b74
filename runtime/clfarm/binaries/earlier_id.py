"""Finding binaries that were stored before an include could ignore letter case.

Such an include found nothing then, so its program had another id. If that program compiled, the
include is never taken, and its binary is still right.
"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from clfarm.binaries.lookup import Answer, look_up_installed
from clfarm.binaries.release.lock_file import LockFile
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError
from clfarm.programs.reading import Source
from clfarm.programs.scan import scan
from clfarm.programs.snapshot import Snapshot


def stored_earlier(
    name: str,
    source: Source,
    words: Sequence[str],
    fingerprints: Sequence[Fingerprint],
    lock: Path | None,
) -> tuple[Snapshot, list[Answer | None]] | None:
    """The program with its earlier id, and each device's installed binary of that.

    None unless every device has one, or the lock names that id.
    """
    with contextlib.suppress(ClfarmError, OSError):
        earlier = scan(source, words, any_case=False)
        installed = [look_up_installed(name, earlier, one, os.environ) for one in fingerprints]
        if all(installed) or (lock and earlier.id in LockFile.read(lock).programs):
            return earlier, installed
    return None
