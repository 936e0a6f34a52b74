"""The local sizes that a program is launched with, for a farm whose code depends on them.

A hit has one too, so nothing slow is loaded until a launch is news to the farm.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from clfarm.binaries.fetch.wanted import WantedBinary
from clfarm.devices.drivers import Driver
from clfarm.devices.drivers.plain import LocalSizes
from clfarm.errors import ClfarmError
from clfarm.files import FILE_TIME_STEP
from clfarm.programs.launch_names import MOST_WATCHED, launch_name, short_size, size_in

if TYPE_CHECKING:
    from clfarm.programs.sizes import Sizes

# Each report makes the farm build the program again, so they are sent ever more rarely.
_FIRST_DELAY_SECONDS = 3.0
# Some applications take their local sizes from their input, and would never be done.
_MOST_SIZES = 16
_STARTED = time.time() - FILE_TIME_STEP


class LaunchReport:
    def __init__(
        self,
        wanted: WantedBinary,
        send: Callable[[Sizes, float], None],
        has: Sequence[str] | None = None,
    ) -> None:
        """`send` gets all new sizes so far, and the seconds for which it may hold them back.

        `has` are the launches of the binary that was served; None for a build from source.
        """
        self._wanted, self._send, self._has = wanted, send, has
        self._new: set[tuple[str, str, bool]] = set()
        self._left_to_driver: set[tuple[str, str]] = set()
        self._launches, self._since = 0, time.monotonic()
        self._lock = threading.Lock()

    def launched(self, kernel: str, local: str, whole: str, offset: str) -> bool:
        """The sizes are as in hook/wire.py. Returns whether further launches are of interest."""
        self._launches += 1
        if local:
            self._add(kernel, local, bool(offset))
        elif self._has is None:
            self._left_to_driver.add((kernel, whole))
        return self._launches < MOST_WATCHED

    def add_chosen_sizes(self) -> None:
        """Those that the driver chose for a build from source, which its cache shows by now."""
        from clfarm.programs.sizes import divides, format_size, parse_size

        driver, environ = self._wanted.here.driver, tuple(self._wanted.environ.items())
        for kernel, whole in self._left_to_driver.copy():
            with contextlib.suppress(ClfarmError, OSError):
                for size in sorted(_launched_sizes(driver, environ).get(kernel, ())):
                    if divides(size, parse_size(whole)):
                        self._add(kernel, format_size(size), False)

    def _add(self, kernel: str, local: str, offset: bool) -> None:
        size, has = short_size(local), self._has or ()
        with self._lock:
            if (
                launch_name(kernel, size, offset=offset) in has
                or (kernel, size, offset) in self._new
            ):
                return
            known = {size_in(launch) for launch in has if launch.startswith(f"{kernel} ")}
            if len(known | {one[1] for one in self._new if one[0] == kernel}) < _MOST_SIZES:
                self._new.add((kernel, size, offset))
                # The application's launch has succeeded, and must not fail because of this.
                with contextlib.suppress(Exception):
                    self._report()

    def _report(self) -> None:
        from clfarm.programs.sizes import Sizes, parse_size

        sizes = Sizes(observed=True)
        for kernel, size, offset in self._new:
            sizes |= Sizes((), {kernel: (parse_size(size),)}, (kernel,) * offset, observed=True)
        delay = max(_FIRST_DELAY_SECONDS, time.monotonic() - self._since)
        self._send(sizes, 0 if len(self._new) == 1 and _is_pool_worker() else delay)


def _is_pool_worker() -> bool:
    """Such a process runs no exit handler, so what is held back may never be sent."""
    return "multiprocessing" in sys.modules and bool(
        sys.modules["multiprocessing"].parent_process()
    )


@lru_cache(1)
def _launched_sizes(driver: Driver, environ: tuple[tuple[str, str], ...]) -> LocalSizes:
    return driver.launched_sizes(dict(environ), _STARTED)
