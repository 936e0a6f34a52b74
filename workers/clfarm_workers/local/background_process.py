"""A background process that can be found again, and ended, after its parent has died."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from clfarm.errors import DamagedError
from clfarm_workers.local import state_files

_LOG_LIMIT = 4 << 20


class ProcessId(NamedTuple):
    """A process id, with what tells it from a later process that is given the same one."""

    pid: int
    birth: str

    def alive(self) -> bool:
        return bool(self.birth) and _start_time(self.pid) == self.birth

    def end(self, grace: float) -> None:
        """Ask it to end; when its time is up, kill it and its process group."""
        if not self.alive():
            return
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)
            os.kill(self.pid, signal.SIGCONT)
            self._wait(grace)
            os.killpg(self.pid, signal.SIGKILL)
        self._wait(30)

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.alive() and time.monotonic() < deadline:
            time.sleep(0.01)


_NO_PROCESS = ProcessId(0, "")


def _start_time(pid: int) -> str:
    """The boot and the clock tick in which a process began; empty once it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""
    # A process whose first thread is a zombie holds its ports until the other threads are gone.
    ended = fields[0] in (b"Z", b"X") and int(fields[17]) <= 1
    return "" if ended else f"{boot}/{int(fields[19])}"


class Process:
    """Its output goes to `NAME.log` in the folder, and its identity to `NAME.pid`.

    A user may delete those files while it runs, so it is also `known` in memory.
    """

    def __init__(self, folder: Path, name: str, grace: float) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self.known = _NO_PROCESS
        self._record = folder / f"{name}.pid"
        self._grace = grace
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def identity(self) -> ProcessId:
        """That of the last process started under this name, by anyone."""
        return self._recorded() or (self.known if self.known.alive() else _NO_PROCESS)

    @property
    def pid(self) -> int | None:
        """None unless the process runs, and still has its files."""
        recorded = self._recorded()
        return recorded.pid if recorded and recorded.alive() else None

    def _recorded(self) -> ProcessId | None:
        try:
            return state_files.load(self._record, ProcessId)
        except DamagedError:
            return None

    @property
    def exit_status(self) -> int | None:
        """How the process that this object last started ended, if it has."""
        return self._child.poll() if self._child else None

    def start(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> None:
        self.stop()
        if self.log.exists() and self.log.stat().st_size > _LOG_LIMIT:
            self.log.replace(f"{self.log}.1")
        with open(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                command,
                cwd=self.log.parent,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                umask=0o077,
            )
        self.known = ProcessId(self._child.pid, _start_time(self._child.pid))
        state_files.save(self._record, self.known._asdict())

    def stop(self) -> None:
        self.identity.end(self._grace)
        if self._child:
            self._child.poll()
        self._record.unlink(missing_ok=True)

    def listening_ports(self) -> set[int]:
        """Its TCP ports; none if it has ended, or if the system does not say."""
        # Every command loads this module, and few need psutil.
        import psutil

        try:
            sockets = psutil.Process(self.known.pid).net_connections("tcp4")
        except (psutil.Error, OSError):
            return set()
        return {one.laddr.port for one in sockets if one.status == psutil.CONN_LISTEN}

    def last_log_line(self) -> str:
        """The last line that it has logged since this object started it."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            lines = log.read().decode(errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else "it logged nothing"
