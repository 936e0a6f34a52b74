"""Windows. posix.py says what each name is for."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

assert sys.platform == "win32"

import winreg  # noqa: E402

from clfarm.system import kernel32  # noqa: E402

if TYPE_CHECKING:
    import subprocess

IGNORES_CASE = True
# Making one takes a privilege, and `..` would not follow it.
HAS_SYMLINKS = False
HAS_DRIVES = True
ROOT = "(?:[A-Za-z]:)?/"
WORKING_FOLDER = ""
# Applications lie under Program Files, and PyOpenCL quotes its own folder for every driver.
TAKES_QUOTED_FOLDERS = True

_GENERIC_READ, _SHARE_READ, _SHARE_DELETE = 0x80000000, 1, 4
_OPEN_EXISTING, _OPEN_ALWAYS, _HIDDEN_AND_DELETE_ON_CLOSE = 3, 4, 0x04000002
_ACCESS_DENIED, _SHARING_VIOLATION, _FOLDER_NOT_EMPTY = 5, 32, 145
_NO_ERROR_DIALOGS = 0x8003
_POLL_SECONDS = 0.01
_LONGEST_FOLDER, _MOST_DENIALS = 100, 50
# Longer than a lookup or a virus scanner keeps a file open.
_READER_SECONDS = 2.0
_DEVICE_NAME = r"(?i)(?:con|prn|aux|nul|com\d|lpt\d|con(?:in|out)\$) *(?:\..*)?"
# By their numbers for IsProcessorFeaturePresent. clfarm_windows_system.c has the same.
_FEATURES = {36: "ssse3", 37: "sse4_1", 38: "sse4_2", 39: "avx", 40: "avx2", 41: "avx512f"}
_PROCESSOR = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
_VENDORS = r"SOFTWARE\Khronos\OpenCL\Vendors"
# Display adapters, and their software components.
_DEVICE_CLASSES = (
    r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}",
    r"SYSTEM\CurrentControlSet\Control\Class\{5c4c3332-344d-483c-8739-259e934c9cc8}",
)


def is_file_name(name: str) -> bool:
    return not re.search(r'[<>:"|?*\\\0-\x1f]|[ .]$', name) and not re.fullmatch(_DEVICE_NAME, name)


def resolve(folder: str) -> str:
    """Windows takes a step back in the path's text, even out of a junction."""
    return os.path.abspath(folder)


def as_long_path(folder: Path) -> Path:
    """Unless the machine is set otherwise, only a path with this prefix may pass 260 characters."""
    if len(text := str(folder)) <= _LONGEST_FOLDER or text.startswith("\\\\?"):
        return folder
    return Path(rf"\\?\UNC{text[1:]}" if text.startswith("\\\\") else rf"\\?\{text}")


def lock(path: str | Path, *, shared: bool, wait: bool, create: bool) -> int:
    """The lock is an open file that others may rename or remove, but not open."""
    opening, flags = _OPEN_ALWAYS if create else _OPEN_EXISTING, 0
    if os.path.isdir(path):
        path, opening, flags = Path(path, ".lock"), _OPEN_ALWAYS, _HIDDEN_AND_DELETE_ON_CLOSE
    sharing = _SHARE_DELETE | _SHARE_READ * shared
    denials = 0
    while True:
        try:
            arguments = (_GENERIC_READ, sharing, None, opening, flags, None)
            return kernel32.open_handle("CreateFileW", str(path), *arguments)
        except OSError as error:
            error.filename = str(path)
            # A lock file is denied while its last holder is removing it.
            if flags and error.winerror == _ACCESS_DENIED and denials < _MOST_DENIALS:
                denials += 1
            elif error.winerror != _SHARING_VIOLATION:
                raise
            elif not wait:
                raise BlockingIOError(errno.EAGAIN, "it is locked", str(path)) from None
        time.sleep(_POLL_SECONDS)


def unlock(held: int) -> None:
    kernel32.close_handle(held)


def replace_file(new: str, path: str | Path) -> None:
    """Windows replaces no file that is open. If it stays open, it is overwritten in place."""
    deadline = time.monotonic() + _READER_SECONDS
    while True:
        try:
            os.replace(new, path)
            return
        except PermissionError:
            if os.path.isdir(path):
                raise
            if time.monotonic() > deadline or _have_same_bytes(new, path):
                break
        time.sleep(_POLL_SECONDS)
    if _have_same_bytes(new, path):
        with contextlib.suppress(OSError):
            os.utime(path)
    else:
        Path(path).write_bytes(Path(new).read_bytes())
    os.unlink(new)


def _have_same_bytes(new: str, path: str | Path) -> bool:
    with contextlib.suppress(OSError):
        return Path(new).read_bytes() == Path(path).read_bytes()
    return False


def is_in_use(error: OSError) -> bool:
    return error.winerror in (_SHARING_VIOLATION, _FOLDER_NOT_EMPTY)


def machine() -> str:
    """That of this process, which may be emulated."""
    return next((name for name in ("AMD64", "ARM64") if name in sys.version), "x86")


def instruction_set(is_x86_instruction: Callable[[str], bool]) -> str:
    """Windows names few features, so the model stands for the rest. A hypervisor may hide some."""
    words = [name for n, name in _FEATURES.items() if kernel32.ask("IsProcessorFeaturePresent", n)]
    identifier = str(_values(_PROCESSOR).get("Identifier", "")).split()
    pairs = itertools.pairwise(identifier)
    words += [f"{title}-{number}" for title, number in pairs if title in ("Family", "Model")]
    return " ".join(sorted(words))


def registered_drivers(environ: Mapping[str, str]) -> list[str]:
    """The libraries that the registry names. A GPU's driver is under its adapter's key."""
    found = [library for library, disabled in _values(_VENDORS).items() if disabled == 0]
    for key in _DEVICE_CLASSES:
        for device in _entries(key, winreg.EnumKey):
            named = _values(rf"{key}\{device}").get("OpenCLDriverName", [])
            found += named[:1] if isinstance(named, list) else [named]
    return list(dict.fromkeys(found))


def _values(key: str) -> dict[str, Any]:
    return {name: value for name, value, _ in _entries(key, winreg.EnumValue)}


def _entries(key: str, entry_at: Callable[[Any, int], Any]) -> Iterator[Any]:
    # The end of a key's entries is an error too.
    with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
        yield from (entry_at(opened, number) for number in itertools.count())


def crash_quietly() -> None:
    kernel32.ask("SetErrorMode", _NO_ERROR_DIALOGS)


def describe_death(status: int) -> str | None:
    return f"exception {status:#x}" if status >= 0x80000000 else None


def allow_open_files(count: int) -> None:
    """Sockets have no such limit here."""


def kill_session(process: subprocess.Popen[str]) -> None:
    import subprocess

    subprocess.run(["taskkill", "/f", "/t", "/pid", str(process.pid)], capture_output=True)
    process.kill()
