"""First runs of unmodified applications from clfarm's binaries, against their cold and warm runs.

Each is recorded, submitted and installed. It is then served by `clfarm run`, and by the layer alone
with the variables of `clfarm env --layer`. Times are of the whole command. A cold run and a served
run have every cache empty, the application's own too. A served run must give the cold run's result
and, on PoCL, compile nothing. `--device mesa darktable` serves a quoted -I on Rusticl.
"""

import argparse
import contextlib
import functools
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from benchmarks import bench
from benchmarks.applications import measurement, table
from benchmarks.applications.catalog import APPLICATIONS
from benchmarks.applications.measurement import Measurement
from benchmarks.applications.workload import ApplicationError, Setup
from clfarm.intercept.environment import LAYER_VARIABLE
from clfarm.intercept.layer.compile import compile_layer
from tests.support import drivers
from tests.support.user import User


def parse() -> argparse.Namespace:
    parser = bench.parser(__doc__, runs=9)
    add, folder = parser.add_argument, lambda text: Path(text).absolute()
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(APPLICATIONS)}; all by default")
    add("--venv", type=folder, metavar="DIR", help="for PyPI's applications; by default cached")
    add(
        "--keep",
        type=folder,
        metavar="DIR",
        help="keep the logs, recordings and farm here; a later run repeats only warm and served",
    )
    add(
        "--redo",
        choices=["cold", "record"],
        help="with --keep, start again at this step; the farm still reuses its builds",
    )
    add("--source-only", action="store_true", help="only the cold and warm runs, with no farm")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in APPLICATIONS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(APPLICATIONS)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def measure(
    name: str, user: User, farm: Callable[[], Mapping[str, str]], arguments: argparse.Namespace
) -> Iterator[Measurement]:
    with noting_failure(Measurement(name)) as unprepared:
        workloads = APPLICATIONS[name](Setup(user, arguments.venv))
    if unprepared.failure:
        yield unprepared
        return
    for workload in workloads:
        label = f"{name}, {workload.variant}" if workload.variant else name
        with noting_failure(Measurement(label)) as one:
            measurement.from_source(one, workload, user)
            for turn in range(arguments.runs):
                measurement.warm(one, workload, user)
                if arguments.source_only:
                    continue
                # After the first warm run, so that a failure here still leaves a warm time.
                if turn == 0:
                    measurement.install(one, workload, user, farm)
                measurement.served(one, workload, user)
                if not one.layer_failure:
                    measurement.layer_alone(one, workload, user)
        yield one


@contextlib.contextmanager
def noting_failure(one: Measurement) -> Iterator[Measurement]:
    try:
        yield one
    except ApplicationError as error:
        one.failure = str(error)
    except Exception as error:
        one.failure = f"{type(error).__name__}: {error}"


def layer_variables(folder: Path) -> dict[str, str]:
    """A checkout that is not installed has no layer. PyOpenCL is served without one."""
    try:
        compile_layer(layer := folder / "layer.so")
    except (OSError, subprocess.CalledProcessError):
        print("the layer could not be compiled: it needs a C compiler", file=sys.stderr)
        return {}
    return {LAYER_VARIABLE: str(layer)}


def main() -> None:
    arguments = parse()
    device = arguments.device
    if drivers.library(device) is None:
        sys.exit(f"this machine has no {device} driver")
    # So that `timeout` and `kill` also stop the application.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    measurements: list[Measurement] = []
    with contextlib.ExitStack() as stack:
        root = Path(arguments.keep or stack.enter_context(tempfile.TemporaryDirectory()), device)
        root.mkdir(parents=True, exist_ok=True)
        layer = layer_variables(root)

        @functools.cache
        def farm() -> Mapping[str, str]:
            cluster, _ = stack.enter_context(bench.farm(device, root / "farm"))
            return cluster.variables

        for name in arguments.names or APPLICATIONS:
            if arguments.redo == "cold":
                shutil.rmtree(root / name, ignore_errors=True)
            user = User(root / name, layer).use(device)
            if arguments.redo == "record":
                measurement.forget_recording(user)
            measurements += measure(name, user, farm, arguments)
    print(*table.lines(measurements, counted=device == "pocl"), sep="\n")
    sys.exit(any(one.failure or one.layer_failure for one in measurements))


if __name__ == "__main__":
    main()
