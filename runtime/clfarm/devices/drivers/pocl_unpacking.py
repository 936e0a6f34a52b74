"""Putting a large binary's machine code in PoCL's cache sooner than PoCL would.

At a load, PoCL (3.1 to 7.1) writes each file that its cache lacks, and waits for the disk after
each one. It must, because it trusts any file that is there. Here nothing waits for the disk.
Instead the binary gets a folder of its own, whose files are compared with it before every load.
"""

import contextlib
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from clfarm.devices.drivers import pocl_binary
from clfarm.devices.drivers.pocl_binary import _GAPS, _HASH_BYTES, _HEADER, MARK_START
from clfarm.files import write_atomically

# PoCL's own names for folders are in capitals.
_MARK = b"u"
_LIBRARY = r"(?a)/(\w+)/\d[\w-]*/\1\.so"


def unpacked(code: bytes, cache: Path) -> bytes:
    """The binary, changed to name that folder. After any error it is unchanged, for PoCL."""
    view = memoryview(code)
    marked = b"".join((view[:MARK_START], _MARK, view[MARK_START + 1 :]))
    folder = os.path.join(cache, pocl_binary.folder(marked[: _HEADER.size + _HASH_BYTES]))
    with contextlib.suppress(OSError, ValueError, struct.error):
        files = [file for file in _kernel_files(code) if re.fullmatch(_LIBRARY, file[0])]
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


def _kernel_files(code: bytes) -> Iterator[tuple[str, bytes]]:
    """Each kernel's record ends with its files. Each name and content follows its length."""
    _, _, version, kernels = _HEADER.unpack_from(code)
    start = _HEADER.size + _HASH_BYTES + _GAPS[version]
    end = start + 8 + struct.unpack_from("<Q", code, start)[0]
    for _ in range(kernels):
        size, files_size = struct.unpack_from("<QQ", code, end)
        end += size
        at = end - files_size
        while at < end:
            name, at = _counted(code, at)
            data, at = _counted(code, at)
            yield name.decode(), data
        if at != end:
            raise ValueError("a kernel's files do not end with its record")


def _counted(code: bytes, at: int) -> tuple[bytes, int]:
    end = at + 4 + struct.unpack_from("<I", code, at)[0]
    return code[at + 4 : end], end
