"""Unmodified applications that have only a server's URL and a token.

    python -m benchmarks.shared_cache [--device nvidia] [--processes 64] [--homes 8] [NAME...]

First, one machine runs an application, and a second machine with empty caches must then compile
nothing. Then, on a new farm, many processes start it at once with CLFARM_WAIT, and each program
must be compiled once. No step records, submits or installs. Every run must give the result of a
run from source.
"""

import collections
import contextlib
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import bench
from benchmarks.applications import catalog, runs
from benchmarks.applications.runs import Run
from benchmarks.applications.workload import ApplicationError, Setup, Workload
from clfarm.records import decode
from clfarm_farm.builds.build import Build
from tests.support.farm import Cluster, eventually
from tests.support.server import Server
from tests.support.user import User

APPLICATIONS = catalog.APPLICATIONS | {"pyfai": catalog.pyfai}
PREBUILT = {"CLFARM_REQUIRE_PREBUILT": "1"}


class Site:
    """A farm with its server, and the machines that use it."""

    def __init__(self, server: Server, folder: Path, device: str, name: str) -> None:
        self.server, self._folder, self._device = server, folder, device
        [self._workload, *_] = APPLICATIONS[name](Setup(self.machine("inputs"), None))

    def machine(self, name: str, scope: str | None = None) -> User:
        """With no `scope`, the machine does not know of the server."""
        named = scope and {"CLFARM_URL": self.server.url, "CLFARM_TOKEN": self.server.token(scope)}
        return User(self._folder / name, named or {}).use(self._device)

    def run(self, user: User, step: str, expected: Run | None = None, **variables: str) -> Run:
        """With empty caches. `expected` is the run from source, and is None only for that."""
        workload: Workload = self._workload
        with runs.empty_home(user) as home:
            flags = None if expected is None else []
            run = runs.run(workload, user, home, step, clfarm=flags, variables=variables)
        if expected and run.result != expected.result:
            raise ApplicationError(f"the {step} run gave\n{run.result}\nand not\n{expected.result}")
        return run


@contextlib.contextmanager
def new_site(device: str, name: str) -> Iterator[Site]:
    with bench.farm(device) as (cluster, user), Server(cluster) as server:
        yield Site(server, user.root, device, name)


def compiles(cluster: Cluster) -> collections.Counter[str]:
    """How often a worker has built each program, once the farm is idle."""
    eventually(lambda: not cluster.client.jobs.pending(), runs.LIMIT_SECONDS)
    bucket = cluster.client.store.bucket
    builds = (decode(Build, bucket.get(one.key)) for one in bucket.list("attempts/"))
    return collections.Counter(build.program_id for build in builds)


def is_served(run: Run) -> bool:
    """A program that does not compile goes to the application's own driver, for its error."""
    compiled = run.machine_code or run.front_end > run.expected_failures
    return bool(run.hits) and not run.misses and not compiled


def describe(run: Run, device: str) -> str:
    counted = f", {run.front_end} sources and {run.machine_code} objects compiled"
    return (
        f"{run.seconds:.2f} s, {run.hits} hits, {run.misses} misses{counted * (device == 'pocl')}"
    )


def second_machine(device: str, name: str) -> Run:
    """Returns the run from source."""
    with new_site(device, name) as site:
        cold = site.run(site.machine("alone"), "cold")
        print(f"{name} without clfarm: {describe(cold, device)}")
        first = site.run(site.machine("first", "submit"), "first", cold)
        print(f"{name} on the first machine: {describe(first, device)}")
        start, built = time.perf_counter(), compiles(site.server.cluster)
        later = time.perf_counter() - start
        print(f"the farm made {built.total()} builds of {len(built)} programs, {later:.1f} s later")
        second = site.run(site.machine("second", "fetch"), "second", cold, **PREBUILT)
        print(f"{name} on the second machine: {describe(second, device)}", flush=True)
    if not is_served(second):
        raise ApplicationError("the second machine was not served")
    return cold


def waiting_processes(device: str, name: str, cold: Run, processes: int, homes: int) -> None:
    with new_site(device, name) as site, ThreadPoolExecutor(processes) as pool:
        machines = [site.machine(f"home-{number}", "submit") for number in range(homes)]

        def rank(number: int) -> Run:
            return site.run(machines[number % homes], f"rank-{number}", cold, CLFARM_WAIT="900")

        start, ranks = time.perf_counter(), list(pool.map(rank, range(processes)))
        fields = ("front_end", "machine_code", "hits", "misses", "expected_failures")
        sums = {field: sum(getattr(run, field) for run in ranks) for field in fields}
        total = Run(time.perf_counter() - start, cold.result, **sums)
        built = compiles(site.server.cluster)
    print(f"{name}, {processes} waiting processes on {homes} homes: {describe(total, device)}")
    print(f"the farm made {built.total()} builds of {len(built)} programs", flush=True)
    if not is_served(total):
        raise ApplicationError("a waiting process was not served")
    if set(built.values()) != {1}:
        raise ApplicationError("a program was compiled more than once")


def main() -> None:
    parser = bench.parser(__doc__, runs=1)
    parser.add_argument("names", nargs="*", default=["tinygrad"], help=", ".join(APPLICATIONS))
    parser.add_argument("--processes", type=int, default=64, help="0 leaves them out")
    parser.add_argument("--homes", type=int, default=8)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in APPLICATIONS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(APPLICATIONS)}")
    try:
        for name in arguments.names * arguments.runs:
            cold = second_machine(arguments.device, name)
            if arguments.processes:
                waiting_processes(
                    arguments.device, name, cold, arguments.processes, arguments.homes
                )
    except ApplicationError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
