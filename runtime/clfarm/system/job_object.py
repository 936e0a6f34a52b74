"""A job object of Windows: processes that are held, counted and ended together."""

import ctypes
import subprocess
import sys
from collections.abc import Sequence
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

from clfarm.system import kernel32  # noqa: E402

_PROCESS_ID_LIST, _EXTENDED_LIMITS = 3, 9
_JOB_MEMORY, _DIE_ON_EXCEPTION, _SILENT_BREAKAWAY, _KILL_ON_CLOSE = 0x200, 0x400, 0x1000, 0x2000
_CREATE_SUSPENDED = 4
_MOST_PROCESSES = 1024
KILLED = 1


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("user_times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("scheduling", wintypes.DWORD * 2),
    )


class _Limits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        ("process_memory", ctypes.c_size_t),
        ("job_memory", ctypes.c_size_t),
        ("peaks", ctypes.c_size_t * 2),
    )


class _ProcessIds(ctypes.Structure):
    _fields_ = (
        ("assigned", wintypes.DWORD),
        ("listed", wintypes.DWORD),
        ("ids", ctypes.c_size_t * _MOST_PROCESSES),
    )


class JobObject:
    """Its processes end when it is closed, which Windows does when this process dies."""

    def __init__(self, *, memory: int | None = None, whole_tree: bool = True) -> None:
        """Past `memory` committed bytes, an allocation fails."""
        self._handle = wintypes.HANDLE(kernel32.open_handle("CreateJobObjectW", None, None))
        limits = _Limits(job_memory=memory or 0)
        limits.basic.flags = _KILL_ON_CLOSE | _JOB_MEMORY * bool(memory)
        limits.basic.flags |= _DIE_ON_EXCEPTION if whole_tree else _SILENT_BREAKAWAY
        given = ctypes.byref(limits), ctypes.sizeof(limits)
        kernel32.call("SetInformationJobObject", self._handle, _EXTENDED_LIMITS, *given)

    def start(
        self, command: Sequence[str], creationflags: int = 0, **options: Any
    ) -> "subprocess.Popen[bytes]":
        """It joins before it runs, so nothing that it starts is outside."""
        flags = creationflags | _CREATE_SUSPENDED
        process = subprocess.Popen(command, creationflags=flags, **options)
        handle = wintypes.HANDLE(process._handle)  # type: ignore[attr-defined]
        try:
            kernel32.call("AssignProcessToJobObject", self._handle, handle)
            # Popen has closed the handle of the thread, which the documented call would need.
            ctypes.windll.ntdll.NtResumeProcess(handle)
        except BaseException:
            process.kill()
            raise
        return process

    def process_ids(self) -> list[int]:
        found = _ProcessIds()
        room = ctypes.byref(found), ctypes.sizeof(found), None
        # It fails only for want of room, and has then listed as many as fit.
        kernel32.ask("QueryInformationJobObject", self._handle, _PROCESS_ID_LIST, *room)
        return list(found.ids[: found.listed])

    def kill(self) -> None:
        kernel32.call("TerminateJobObject", self._handle, KILLED)

    def close(self) -> None:
        kernel32.call("CloseHandle", self._handle)
