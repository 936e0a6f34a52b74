"""Confining this process with Landlock, through three system calls that libc does not wrap."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_NO_NEW_PRIVS = 38
_PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << n for n in range(6))
_MAKE_DIR, _MAKE_FILE, _REFER, _TRUNCATE = 1 << 7, 1 << 8, 1 << 13, 1 << 14
_FIRST_VERSION_RIGHTS = (1 << 13) - 1
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_USE = _READ_FILE | _READ_DIR | _WRITE_FILE | _TRUNCATE
# No symbolic links: the worker reads this folder afterwards, and is not confined.
_OWN = _READ | _USE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _REFER
_TCP = 0b11
_SIGNALS = 0b10

_libc = ctypes.CDLL(None, use_errno=True)


def version() -> int:
    """The kernel's Landlock version, or 0 if it has none that will do.

    Version 1 forbids every move between folders, which PoCL's cache needs.
    """
    found = int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1))
    return found if found >= 2 else 0


def confine(own: str, readable: Iterable[str], usable: Iterable[str]) -> None:
    """Allow only these paths from now on, and no TCP. Threads that exist already are not held."""
    if not (abi := version()):
        return
    handled = _FIRST_VERSION_RIGHTS | _REFER | (_TRUNCATE if abi >= 3 else 0)
    attributes = struct.pack("=QQQ", handled, _TCP * (abi >= 4), _SIGNALS * (abi >= 6))
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(24), 0))
    # Clang finds the system's linker libraries by listing folders. Names are no secret there.
    _allow(ruleset, "/usr", _READ_DIR)
    for paths, rights in (([own], _OWN), (readable, _READ), (usable, _USE)):
        for path in paths:
            _allow(ruleset, path, rights & handled)
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_CLOEXEC)
    except OSError:
        return
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _FILE_RIGHTS
        rule = struct.pack("=Qi", rights, descriptor)
        _checked(_libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
    finally:
        os.close(descriptor)


def _checked(answer: int) -> int:
    if answer < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"Landlock: {os.strerror(number)}")
    return answer
