"""What the benchmarks share: a private farm, timed commands, and ratios with their spread."""

import argparse
import compileall
import contextlib
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import clfarm
import clfarm_cli
import clfarm_farm
import clfarm_workers
from tests.support import drivers, wine
from tests.support.farm import Cluster
from tests.support.user import User

CLFARM = (sys.executable, "-m", "clfarm_cli")
BARE_BUILD = Path(__file__).resolve().parent / "processes" / "bare_build.py"


def parser(
    description: str | None, runs: int, devices: Sequence[str] = ("pocl", "mesa", "nvidia")
) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--device", choices=devices, default="pocl")
    made.add_argument("--runs", type=int, default=runs)
    return made


@contextlib.contextmanager
def farm(device: str, folder: Path | None = None) -> Iterator[tuple[Cluster, User]]:
    """Real servers and one worker for this driver, and a user of them.

    The farm's data is temporary unless it is given a folder.
    """
    if drivers.library(device) is None:
        sys.exit(f"this machine has no {device} driver")
    _prepare()
    with tempfile.TemporaryDirectory() as name, Cluster(folder or Path(name, "farm")) as cluster:
        cluster.start_worker(device)
        _print_device(cluster)
        yield cluster, User(Path(name, "user"), cluster.variables).use(device)


@contextlib.contextmanager
def windows_farm() -> Iterator[tuple[Cluster, User]]:
    """The same, with the worker and the user under Wine."""
    if reason := wine.why_not():
        sys.exit(reason)
    _prepare()
    with (
        tempfile.TemporaryDirectory() as name,
        Cluster(Path(name, "farm")) as cluster,
        wine.Windows(Path(name, "windows")) as machine,
    ):
        user = wine.WindowsUser(machine, Path(name), cluster.variables)
        user.start_worker(cluster)
        _print_device(cluster)
        yield cluster, user


def _prepare() -> None:
    # So that `timeout` and `kill` also stop the farm.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    # An installed package has its bytecode, and a checkout may not.
    for package in (clfarm, clfarm_cli, clfarm_farm, clfarm_workers):
        compileall.compile_dir(package.__path__[0], quiet=1)


def _print_device(cluster: Cluster) -> None:
    fingerprint = cluster.client.fleet.select()[0].fingerprint
    print(f"{fingerprint.device}, driver {fingerprint.fields['driver']}", flush=True)


def timed(user: User, *command: object) -> float:
    start = time.perf_counter()
    user.run(*command)
    return time.perf_counter() - start


def spread(values: Sequence[float], style: str = ".3g") -> str:
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def print_ratio(what: str, ours: Sequence[float], theirs: Sequence[float], target: str) -> None:
    """The samples were taken in turns, so each pair saw the same load."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    seconds = f"{statistics.median(ours):.3g} s against {statistics.median(theirs):.3g} s"
    print(f"{what}: {spread(ratios)}; {seconds}; target {target}", flush=True)
