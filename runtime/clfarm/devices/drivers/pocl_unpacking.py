"""Putting a large binary's machine code in PoCL's cache sooner than PoCL would.

At a load, PoCL (3.1 to 7.1) writes each file that its cache lacks, and waits for the disk after
each one. It must, because it trusts any file that is there. Here nothing waits for the disk.
Instead the binary gets a folder of its own, whose files are compared with it before every load.
"""

import contextlib
import os
import re
import struct
from pathlib import Path

from clfarm.devices.drivers import pocl_binary
from clfarm.files import write_atomically

# PoCL's own names for folders are in capitals.
_MARK = b"u"
_LIBRARY = r"(?a)/(\w+)/\d[\w-]*/\1\.so"


def unpacked(code: bytes, cache: Path) -> bytes:
    """The binary, changed to name that folder. After any error it is unchanged, for PoCL."""
    view, at = memoryview(code), pocl_binary.MARK_START
    marked = b"".join((view[:at], _MARK, view[at + 1 :]))
    folder = os.path.join(cache, pocl_binary.folder(marked))
    with contextlib.suppress(OSError, ValueError, struct.error):
        files = [file for file in pocl_binary.kernel_files(code) if re.fullmatch(_LIBRARY, file[0])]
        os.makedirs(folder, 0o700, exist_ok=True)
        for name, data in files:
            _ensure(folder + name, data)
        return marked
    return code


def _ensure(path: str, data: bytes) -> None:
    try:
        with open(path, "rb", buffering=0) as file:
            if file.read(len(data) + 1) == data:
                return
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(Path(path), data)
