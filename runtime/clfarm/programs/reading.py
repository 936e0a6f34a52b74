"""One source file, from disk or memory to checked text."""

import os
import stat

from clfarm.errors import InputError
from clfarm.programs import limits
from clfarm.text import decode


def read_source(path: str, label: str) -> str:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            raise InputError(
                f"{label} is a folder", f"name its files: {os.path.join(label, '*.cl')}"
            )
        if not stat.S_ISREG(mode):
            raise InputError(f"{label} is not a regular file", "save the source in a file")
        with open(path, "rb") as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, limits.FILE_BYTES) + 1)
    except OSError as error:
        raise InputError(f"cannot read {label}: {error.strerror}", "check the path") from error
    return checked_text(data, label)


def checked_text(data: bytes | str, label: str) -> str:
    if len(data) > limits.FILE_BYTES:
        raise InputError(
            f"{label} is over the limit of {limits.FILE_BYTES // 2**20} MiB for one file",
            "split it, or pass large tables in a buffer",
        )
    text = decode(data)
    if text.endswith("\0\n"):
        # C strings are often saved or passed with their terminator.
        text = decode(text.removesuffix("\n").rstrip("\0"))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{label}:{line} holds a NUL byte, where some drivers stop reading and others go on",
            "remove it, or save the file as UTF-8",
        )
    return text
