"""Putting a large binary's machine code in PoCL's cache sooner than PoCL would.

At a load, PoCL (3.1 to 7.1) writes each file that its cache lacks, and waits for the disk after
each one. Files that are synced at the same time share those waits.
"""

import contextlib
import os
import re
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from clfarm.devices.drivers.pocl_binary import _GAPS, _HASH_BYTES, _HEADER

_THREADS = 16
_LIBRARY = r"(?a)/(\w+)/\d[\w-]*/\1\.so"


def unpack(code: bytes, folder: str) -> None:
    """Into a new folder. PoCL still writes whatever is left out, so nothing here is an error."""
    suffix, waiting = f".{os.urandom(6).hex()}.partial", []
    try:
        files = [file for file in _kernel_files(code) if re.fullmatch(_LIBRARY, file[0])]
        os.makedirs(folder, 0o700)
        for name, data in files:
            os.makedirs(os.path.dirname(folder + name), exist_ok=True)
            waiting.append(folder + name + suffix)
            with open(waiting[-1], "wb") as file:
                file.write(data)
        # PoCL trusts any file that has its name, so a power cut must not leave one cut short.
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(_sync, waiting))
        while waiting:
            os.replace(waiting[-1], waiting[-1].removesuffix(suffix))
            waiting.pop()
    # Python starts no thread while it shuts down, and raises RuntimeError.
    except (OSError, RuntimeError, ValueError, struct.error):
        for partial in waiting:
            with contextlib.suppress(OSError):
                os.unlink(partial)


def _sync(path: str) -> None:
    with open(path, "r+b", buffering=0) as file:
        os.fsync(file)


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
