"""Making PoCL's machine code in forks, on as many cores as the worker can spare."""

import os
import select
import signal
import time
from collections.abc import Callable, Collection, Sequence
from itertools import takewhile

from clfarm_workers.drivers.plain import Compiled
from clfarm_workers.drivers.pocl_cache import GENERIC, Cache, Version

# For the worker's cores, and for a slow kernel, which costs a look at every file.
_POLL_SECONDS, _SLOW_POLL_SECONDS = 0.02, 0.5
# A fork costs about a sixth of a typical kernel, and its versions cannot move to a free core.
_MOST_PER_FORK = 8


class _Fork:
    """A process that compiles these versions. The driver's threads are idle by now."""

    def __init__(self, compiled: Compiled, cache: Cache, versions: list[Version]) -> None:
        self.versions, self._cache, self._root = versions, cache, cache.new_root()
        self._start = time.time()
        self._ended, alive = os.pipe()
        if (pid := os.fork()) == 0:
            status = 1
            try:
                names = sorted({version.name for version in versions} - {GENERIC})
                os.environ["POCL_BINARY_SPECIALIZE_WG"] = ",".join(names)
                with cache.lacking(self._root, versions):
                    _ = compiled.program.binary_sizes
                status = 0
            finally:
                os._exit(status)
        os.close(alive)
        self._pid = pid

    def fileno(self) -> int:
        """It becomes readable when the process ends."""
        return self._ended

    def seconds(self) -> dict[Version, float]:
        """Of the versions that it has made."""
        return self._cache.seconds(self._root, self.versions, self._start)

    def current(self) -> tuple[Version, float] | None:
        """The version that it is making, and for how many seconds it has been."""
        made = self.seconds()
        spent = time.time() - self._start - sum(made.values())
        return next(((one, spent) for one in self.versions if one not in made), None)

    def end(self, *, kill: bool = False) -> dict[Version, float]:
        """Put what it has made into the build's cache."""
        if kill:
            os.kill(self._pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        os.close(self._ended)
        if status and not kill:
            raise ChildProcessError(f"PoCL ended with status {status}")
        self._cache.take_from(self._root, made := self.seconds())
        return made


def make(
    compiled: Compiled,
    cache: Cache,
    versions: Sequence[Version],
    optional: Collection[Version],
    spare_cores: Callable[[int], int] | None,
) -> dict[Version, float]:
    """Fill the cache, and return the seconds that each version took.

    The generic `versions` come first, in PoCL's order. An `optional` one is left out of the binary
    if it takes too long: one kernel of pyFAI's had not ended after 12 minutes.
    """
    waiting, made = list(versions), dict[Version, float]()
    forks: list[_Fork] = []
    pause, looked = _POLL_SECONDS if spare_cores else _SLOW_POLL_SECONDS, time.monotonic()

    def interrupt(fork: _Fork) -> None:
        forks.remove(fork)
        made.update(fork.end(kill=True))
        left = {*waiting, *fork.versions} - made.keys()
        waiting[:] = [version for version in versions if version in left]

    while waiting or forks:
        cores = spare_cores(len(waiting) + len(forks)) if spare_cores else 1
        while len(forks) > cores:
            interrupt(forks[-1])
        while waiting and len(forks) < cores:
            # Shares are small at first, when more cores may be on their way, and again at the end.
            share = min(len(made) + 1, len(waiting) // (2 * cores) + 1, _MOST_PER_FORK)
            batch = _compatible(waiting[:share] if spare_cores else waiting, optional)
            forks.append(_Fork(compiled, cache, batch))
            del waiting[: len(batch)]
        ended = select.select(forks, [], [], pause)[0]
        if due := bool(optional) and time.monotonic() - looked >= _SLOW_POLL_SECONDS:
            looked = time.monotonic()
        for fork in list(forks):
            if fork in ended:
                forks.remove(fork)
                made.update(fork.end())
            elif due and (current := fork.current()):
                version, seconds = current
                if version in optional and seconds > compiled.patience:
                    interrupt(fork)
                    if version in waiting:
                        waiting.remove(version)
                        cache.leave_out(version)
    if spare_cores:
        spare_cores(1)
    return made


def _compatible(versions: Sequence[Version], optional: Collection[Version]) -> list[Version]:
    """The first few that one process can make.

    Within a process, PoCL (3.1 and 7.1) takes the grids of one size for the same version. An
    optional version goes only with generic ones, whose order tells which of them is slow.
    """
    grids = set[str]()

    def fits(version: Version) -> bool:
        if version in optional:
            grids.add(GENERIC)
        elif version.name != GENERIC:
            grids.add(version.name.lstrip("0123456789-"))
        return len(grids) < 2

    return list(takewhile(fits, versions))
