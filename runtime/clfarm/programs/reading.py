"""One source file, from disk or memory to checked text."""

import importlib.util
import os
import stat
from functools import cache

from clfarm.errors import InputError
from clfarm.programs import limits
from clfarm.text import decode, is_unicode

Source = str | bytes | os.PathLike[str]
TEXT_NAME = "<source>"


def read_source(path: str, label: str) -> str:
    return checked_text(read_bytes(path, label), label)


def read_bytes(path: str, label: str) -> bytes:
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
    _check_size(data, label)
    return data


def checked_text(data: bytes | str, label: str) -> str:
    _check_size(data, label)
    text = decode(data, keep_bytes=True)
    if text.endswith("\0\n"):
        # C strings are often saved or passed with their terminator.
        text = decode(text.removesuffix("\n").rstrip("\0"), keep_bytes=True)
    # A comment's encoding is no part of a program, but a literal's is.
    if not is_unicode(text):
        from clfarm.programs import directives

        text = decode(text) if is_unicode(directives.code(text)) else text
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{label}:{line} holds a NUL byte, where some drivers stop reading and others go on",
            "remove it, or save the file as UTF-8",
        )
    return text


def scannable(text: str) -> str:
    """A file's exact text with the line ends that `directives` expects, and all else in place."""
    if "\r" in text:
        text = text.replace("\r\n", " \n").replace("\r", "\n")
    return text.replace("\ufeff", " ").replace("\0", " ")


def inode_of(path: str) -> object:
    """What tells a compiler that two paths are one file, or None if there is no file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    # Some file systems number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


@cache
def pyopencl_headers() -> tuple[str, ...]:
    # Found without importing PyOpenCL, which is slow and which the command line has no use for.
    spec = importlib.util.find_spec("pyopencl")
    return (os.path.join(os.path.dirname(spec.origin), "cl"),) if spec and spec.origin else ()


def _check_size(data: bytes | str, label: str) -> None:
    if len(data) > limits.FILE_BYTES:
        raise InputError(
            f"{label} is over the limit of {limits.FILE_BYTES // 2**20} MiB for one file",
            "split it, or pass large tables in a buffer",
        )
