"""The command of `clfarm run` on Linux, which is passed every signal."""

import contextlib
import os
import resource
import signal
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NoReturn

# Job control stops and continues the whole group, and faults are this process's own.
_NOT_PASSED = "KILL STOP TSTP TTIN TTOU CONT SEGV BUS FPE ILL TRAP SYS PIPE XFSZ"
_WATCHED = signal.valid_signals() - {signal.Signals[f"SIG{name}"] for name in _NOT_PASSED.split()}


def start(command: Sequence[str], environ: Mapping[str, str]) -> Callable[[], int]:
    """The result waits for it. Call this before any thread starts, so that all block signals."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    # Python ignores these two, and its children would inherit that.
    restored = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        pid = os.posix_spawnp(command[0], [*command], environ, setsigmask=mask, setsigdef=restored)
    except OSError:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        raise
    return partial(_wait, pid)


def _wait(pid: int) -> int:
    """Pass signals on until the process ends. A negative status is the signal that ended it."""
    while True:
        received = signal.sigwaitinfo(_WATCHED)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif _should_forward(pid, received):
            with contextlib.suppress(OSError):
                os.kill(pid, received.si_signo)


def _should_forward(pid: int, received: signal.struct_siginfo) -> bool:
    if received.si_code <= 0:
        return received.si_pid != pid
    # A terminal signals its whole group, except that it hangs up on the session's leader alone.
    return received.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()


def end_as(status: int) -> NoReturn:
    """End this process as the command ended, so that a shell stops its script on Ctrl-C."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    os._exit(status if status >= 0 else 128 - status)
