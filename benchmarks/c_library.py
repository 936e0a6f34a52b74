"""`clfarm_build` in a fresh process with empty driver caches, against the driver's warm cache.

python -m benchmarks.c_library [--device pocl|mesa|nvidia] [--runs N] [NAME...]

The programs are darktable's basic.cl and hashcat's MD5; `shader` is a quick one for a rehearsal.
A machine with no network needs the first two in CLFARM_TOOLS/inputs; see inputs.py.
"""

import shlex
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import bench, inputs
from benchmarks.first_result import CACHES
from tests.support.release import publish
from tests.support.user import User

PROCESSES = Path(__file__).resolve().parent / "processes"


class Input(NamedTuple):
    source: Path
    options: list[str]
    nvidia_target: str = "none"


class Route(NamedTuple):
    """A way to be served, and the process that does the same build from source."""

    process: tuple[object, ...]
    folder: Path
    family: str = ""
    home: Path | None = None
    """None for an empty one at each start, which remembers no check."""


def _shader(user: User) -> Input:
    user.write({"shader.cl": inputs.shader(410)})
    return Input(user.folder / "shader.cl", [])


PROGRAMS: dict[str, Callable[[User], Input]] = {
    "darktable": lambda user: Input(*inputs.darktable_basic(), "at most 0.5"),
    "hashcat": lambda user: Input(*inputs.hashcat()),
    "shader": _shader,
}


def compile_process(user: User) -> Path:
    library, process = user.root / "library", user.root / "timed_build"
    user.clfarm("c-library", library)
    sources = [PROCESSES / "timed_build.c", *library.glob("*.c")]
    libraries = ("-l:libOpenCL.so.1", "-pthread", "-ldl")
    user.run("cc", "-O2", "-I", library, *sources, *libraries, "-o", process)
    return process


def install(user: User, program: Input, process: Path, family: str | None) -> dict[str, Route]:
    root = Path(tempfile.mkdtemp(dir=user.root))
    named = (program.source, f"--options={shlex.join(program.options)}")
    user.submit(*named)
    user.clfarm("install", *named, "--dest", exact := root / "exact")
    routes = {
        "from C": Route((process,), exact),
        "from Python": Route((sys.executable, PROCESSES / "timed_build.py"), exact),
    }
    if family:
        # A release of the family alone, so that the folder has no binary for this very device.
        lock, folder = ("--lock", root / "clfarm.lock"), root / "family"
        publish(user, *named, *lock, "--family", family, device=family)
        user.clfarm("install", *lock, "--all-devices", "--dest", folder)
        first = Route((process,), folder, family)
        routes[f"from C, {family}, first start with its check"] = first
        routes[f"from C, {family}, later starts"] = first._replace(home=root / "home")
    return routes


def measure(user: User, program: Input, routes: dict[str, Route], runs: int) -> None:
    warm_caches = {name: tempfile.mkdtemp(dir=user.root) for name in CACHES}
    kernel_counts = set()

    def start(command: Sequence[object], env: dict[str, str], family: str = "") -> float:
        seconds, kernels, *served_by = user.run(*command, env=env).stdout.split()
        if "".join(served_by) != family:
            sys.exit(f"it was served by {served_by or 'the exact binary'}, not {family or 'that'}")
        kernel_counts.add(kernels)
        return float(seconds)

    def warm(route: Route) -> float:
        return start([*route.process, program.source, " ".join(program.options)], warm_caches)

    def served(route: Route) -> float:
        home = {"CLFARM_HOME": str(route.home or tempfile.mkdtemp(dir=user.root))}
        command = [*route.process, program.source, shlex.join(program.options), route.folder]
        return start(command, home, route.family)

    cold = warm(routes["from C"])
    # These fill the caches, and the home that later starts share.
    for route in routes.values():
        warm(route)
        served(route)
    turns = [
        {what: (served(route), warm(route)) for what, route in routes.items()} for _ in range(runs)
    ]
    if len(kernel_counts) > 1:
        sys.exit(f"the routes gave different numbers of kernels: {kernel_counts}")
    print(f"{program.source.name}: {kernel_counts.pop()} kernels, {cold:.3g} s with an empty cache")
    for what, route in routes.items():
        ours, theirs = zip(*(turn[what] for turn in turns), strict=True)
        if min(theirs) > cold / 2:
            print("  the driver's cache saved less than half, so it may not be warm:")
        held_to_target = user.driver == "nvidia" and (what == "from C" or route.home)
        target = program.nvidia_target if held_to_target else "none"
        bench.print_ratio(f"  {what} / warm cache", ours, theirs, target)


def main() -> None:
    parser = bench.parser(__doc__, runs=9)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PROGRAMS))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in PROGRAMS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(PROGRAMS)}")
    with bench.farm(arguments.device) as (cluster, user):
        (device,) = cluster.client.fleet.select()
        family = device.family if arguments.device == "nvidia" else None
        process = compile_process(user)
        for name in arguments.names or ("darktable", "hashcat"):
            program = PROGRAMS[name](user)
            measure(user, program, install(user, program, process, family), arguments.runs)


if __name__ == "__main__":
    main()
