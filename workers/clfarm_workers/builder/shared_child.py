"""A child that keeps its context, and does one task after another.

It can read only its scratch folder. Between tasks the worker empties that folder, the driver's
caches included, so a program finds no file of an earlier one.
"""

import os
import shutil
import tempfile
import threading
import time
from concurrent.futures import Future, wait
from pathlib import Path

import msgspec

from clfarm.files import write_atomically
from clfarm_workers.builder.layout import SOURCES
from clfarm_workers.builder.local_device import Setup
from clfarm_workers.sandbox.interface import Abandoned, Outcome, Sandbox, read_left
from clfarm_workers.sandbox.messages import (
    IDLE,
    MOST_LOG_BYTES,
    PRINTED,
    REPORT,
    TASK,
    ExitStatus,
    Open,
    Task,
)

_POLL_SECONDS = 0.005
_OPEN_SECONDS = 120.0
_NO_TIMEOUT = 1e9
# A driver that is replaced is noticed only by a new child.
_MOST_AGE_SECONDS = 60.0
# A task's peak of memory includes the earlier tasks', so a child ends once that has grown.
_MOST_GROWTH = 1.25


class SharedChild:
    def __init__(
        self, sandbox: Sandbox, setup: Setup, task: Open, folder: Path, memory: int
    ) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="build-shared-", dir=folder))
        self.sources = self.scratch / SOURCES
        self.sources.mkdir()
        self.tasks = 0
        """How many it has been given."""
        self.reusable = False
        """Whether it has a context, and holds nothing of an earlier program."""
        self.gone = threading.Event()
        """Set after `close`, once its processes and files are."""
        self._order = setup.order(
            task, self.scratch, timeout=_NO_TIMEOUT, memory=memory, inputs=[self.sources]
        )
        self._folder = Path(self._order.folder)
        self._born, self._first_peak = time.monotonic(), 0
        self._closing, self._ended = threading.Event(), Future[Outcome]()
        threading.Thread(target=self._watch, args=(sandbox,), daemon=True).start()

    def open(self, stop: threading.Event) -> None:
        """Wait for its context."""
        report = self._wait(_OPEN_SECONDS, stop).report
        self._first_peak = report.timings["startup"].peak_bytes if report.done else 0
        self.reusable = report.done

    def claim(self) -> None:
        """Its borrower may now write sources, which only a task that ends well clears away."""
        self.reusable = False

    def run(self, task: Task, timeout: float, stop: threading.Event, results: Path) -> Outcome:
        """What the task leaves is moved to a new folder under `results`."""
        self.tasks, self.reusable = self.tasks + 1, False
        (self._folder / REPORT).unlink(missing_ok=True)
        write_atomically(self._folder / TASK.format(self.tasks), msgspec.json.encode(task))
        ended, report, _ = self._wait(timeout, stop)
        folder = Path(tempfile.mkdtemp(prefix="child-", dir=results))
        (folder / PRINTED).write_bytes(read_left(self._folder / PRINTED, MOST_LOG_BYTES))
        for file in self._folder.iterdir():
            if file.is_file() and file.name not in (IDLE.format(self.tasks), PRINTED):
                file.rename(folder / file.name)
        outcome = Outcome(ended, report, folder)
        peak = max((timing.peak_bytes for timing in report.timings.values()), default=0)
        self.reusable = (
            report.succeeded
            and not self._ended.done()
            and peak <= _MOST_GROWTH * self._first_peak
            and time.monotonic() - self._born < _MOST_AGE_SECONDS
            and self._clean()
        )
        return outcome

    def close(self) -> None:
        """It does not wait for the process to end."""
        self._closing.set()
        self._ended.add_done_callback(lambda _: self._remove())

    def _remove(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.gone.set()

    def _watch(self, sandbox: Sandbox) -> None:
        try:
            self._ended.set_result(sandbox.run(self._order, self._closing))
        except Exception as error:
            self._ended.set_exception(error)

    def _wait(self, timeout: float, stop: threading.Event) -> Outcome:
        deadline = time.monotonic() + timeout
        while not (self._folder / IDLE.format(self.tasks)).exists():
            if self._ended.done():
                # It may have lost its monitor while it was idle, and a new child will then do.
                if self.tasks > 1 and self._ended.exception():
                    return Outcome.of(self._order, ExitStatus("exit", 1))
                return Outcome.of(self._order, self._ended.result().exit)
            if time.monotonic() > deadline or stop.wait(_POLL_SECONDS):
                self._closing.set()
                wait([self._ended])
                if stop.is_set():
                    raise Abandoned()
                return Outcome.of(self._order, ExitStatus("timeout", 0))
        return Outcome.of(self._order, ExitStatus("exit", 0))

    def _clean(self) -> bool:
        """Returns whether nothing of the last task is left."""
        places = {Path(value) for value in self._order.environment.values()}
        # Landlock and the driver know these folders, so they stay, with nothing in them.
        kept = {self.sources, *(p for p in places if p.is_relative_to(self._folder))}
        try:
            os.truncate(self._folder / PRINTED, 0)
            for folder in (self.scratch, *kept):
                for path in set(folder.iterdir()) - {self._folder, self.sources}:
                    if path.is_dir() and not path.is_symlink():
                        shutil.rmtree(path)
                    else:
                        path.unlink()
        except OSError:
            return False
        return True
