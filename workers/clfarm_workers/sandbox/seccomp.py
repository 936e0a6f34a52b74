"""Denying this process every kind of socket. Landlock covers only TCP."""

import ctypes
import errno
import os
import struct

_PR_GET_SECCOMP, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _FILTER = 21, 22, 38, 2
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _DENY = 0x7FFF0000, 0x00050000 | errno.EACCES
_IO_URING_SETUP, _FIRST_X32_CALL = 425, 0x40000000
# Each machine's audit code, and its numbers for socket and socketpair.
_MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}

_libc = ctypes.CDLL(None, use_errno=True)


def available() -> bool:
    return os.uname().machine in _MACHINES and _libc.prctl(_PR_GET_SECCOMP) >= 0


def deny_sockets() -> None:
    """For good, and for every thread and process that starts from now on."""
    if not available():
        return
    machine, *calls = _MACHINES[os.uname().machine]
    # Another instruction set has other numbers, and io_uring can make a socket too.
    denied = [(_IF_AT_LEAST, _FIRST_X32_CALL), *((_IF_EQUAL, n) for n in (*calls, _IO_URING_SETUP))]
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine), (_RETURN, 0, 0, _DENY), (_LOAD, 0, 0, 0)]
    for test, number in denied:
        steps += [(test, 0, 1, number), (_RETURN, 0, 0, _DENY)]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
    program = struct.pack("@HP", len(steps), ctypes.addressof(code))
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    if _libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_FILTER), program):
        number = ctypes.get_errno()
        raise OSError(number, f"seccomp: {os.strerror(number)}")
