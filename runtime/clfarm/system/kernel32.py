"""Calls of Windows that Python does not wrap."""

import ctypes
import sys
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

_library = ctypes.WinDLL("kernel32", use_last_error=True)
_INVALID_HANDLE = wintypes.HANDLE(-1).value


def call(name: str, *arguments: Any) -> None:
    """For a function that returns whether it succeeded. Pass a handle as a `wintypes.HANDLE`."""
    if not _library[name](*arguments):
        raise ctypes.WinError(ctypes.get_last_error())


def ask(name: str, *arguments: Any) -> int:
    """For a function that cannot fail."""
    return int(_library[name](*arguments))


def open_handle(name: str, *arguments: Any) -> int:
    function = _library[name]
    function.restype = wintypes.HANDLE
    if (handle := function(*arguments)) in (None, _INVALID_HANDLE):
        raise ctypes.WinError(ctypes.get_last_error())
    return int(handle)


def close_handle(handle: int) -> None:
    call("CloseHandle", wintypes.HANDLE(handle))
