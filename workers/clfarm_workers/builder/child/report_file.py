"""A child's report, kept on disk as it goes."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from clfarm.files import write_atomically
from clfarm_farm.builds.build import Timing
from clfarm_workers.sandbox.messages import LOG, MOST_LOG_BYTES, REPORT, ChildReport
from clfarm_workers.sandbox.native import system


class ReportFile:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.report = ChildReport()

    def save(self) -> None:
        write_atomically(self.folder / REPORT, msgspec.json.encode(self.report))

    def save_log(self, log: bytes) -> None:
        if (excess := len(log) - MOST_LOG_BYTES + 64) > 0:
            half = (len(log) - excess) // 2
            log = b"%s\n[%d bytes of the log left out]\n%s" % (log[:half], excess, log[-half:])
        (self.folder / LOG).write_bytes(log)

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self.report.phase = name
        self.save()
        start, (cpu, _) = time.perf_counter(), system.usage()
        yield
        wall, (spent, peak) = time.perf_counter() - start, system.usage()
        self.report.timings[name] = Timing(round(wall, 6), round(spent - cpu, 6), peak)
