"""Putting a large binary's machine code in PoCL's cache sooner than PoCL would.

At a load, PoCL (3.1 to 7.1) writes each file that its cache lacks, and waits for the disk after
each one. It must, because it trusts any file that is there. Here nothing waits for the disk.
Instead the binary gets a folder of its own, whose files are compared with it before every load.
"""

import contextlib
import os
import re
import shutil
import struct
from pathlib import Path

from clfarm.devices.drivers import pocl_binary
from clfarm.files import write_atomically

# PoCL's own names for folders are in capitals.
_MARK = "u"
_LIBRARY = r"(?a)/(\w+)/\d[\w-]*/\1\.so"


def unpacked(code: bytes, cache: Path) -> bytes:
    """The binary, changed to name that folder. After any error it is unchanged, for PoCL."""
    marked = pocl_binary.patched(code, [(pocl_binary.MARK_START, _MARK)])
    folder = os.path.join(cache, pocl_binary.folder(marked))
    with contextlib.suppress(OSError, ValueError, struct.error):
        files = [file for file in pocl_binary.kernel_files(code) if re.fullmatch(_LIBRARY, file[0])]
        if os.path.exists(folder) or not _create(folder, files):
            for name, data in files:
                _ensure(folder + name, data)
        return marked
    return code


def _create(folder: str, files: list[tuple[str, memoryview]]) -> bool:
    """With one rename for all its files. Returns False if another process has made it first."""
    os.makedirs(partial := f"{folder}.{os.urandom(6).hex()}.partial", 0o700)
    try:
        versions = {os.path.dirname(name) for name, _ in files}
        for name in (*set(map(os.path.dirname, versions)), *versions):
            os.mkdir(partial + name)
        for name, data in files:
            with open(partial + name, "wb") as file:
                file.write(data)
        os.rename(partial, folder)
    except OSError:
        shutil.rmtree(partial, ignore_errors=True)
        if not os.path.isdir(folder):
            raise
        return False
    return True


def _ensure(path: str, data: memoryview) -> None:
    try:
        with open(path, "rb", buffering=0) as file:
            # Comparing with a memoryview would go byte by byte.
            if len(found := file.read(len(data) + 1)) == len(data) and found.startswith(data):
                return
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(path, data)
