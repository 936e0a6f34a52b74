"""Time to the first result in a fresh process: clfarm beside source, a plain binary, a warm cache.

python -m benchmarks.first_result [--device pocl|mesa|nvidia|windows] [--programs NAME...]
                                  [--runs N] [--cold-runs N] [--silx] [--profile]

A machine with no network needs darktable's and hashcat's files in CLFARM_TOOLS/inputs; see
inputs.py. `windows` is Intel's CPU runtime for Windows, under Wine. Run .ci/wine first.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import bench, inputs
from tests.support import drivers
from tests.support.user import User

LINES = {"nvidia": 8200, "pocl": 1640, "mesa": 410, "windows": 8200}
SPEED_UP = {"nvidia": 100, "pocl": 30, "mesa": 20, "windows": 20}
PROCESS = Path(__file__).parent / "processes" / "first_result.py"
CACHES = ("POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "CUDA_CACHE_PATH")
PARTS = (
    "importing hashlib, json and platformdirs",
    "importing clfarm",
    "lookup",
    "driver's load",
    "first launch",
)
SMALL, LARGE = 256, 2**20


class Workload(NamedTuple):
    source: Path
    kernel: str
    options: Sequence[str] = ()
    cold_target: str = "none"
    warm_target: str = "at most 1"
    large: bool = False
    """Whether a large launch is timed too."""
    trial: str = ""
    """The kernel's size and arguments, where Rusticl cannot finish it without them."""


def _shader(user: User, device: str) -> Workload:
    text = inputs.shader(LINES[device])
    name = f"shader-{text.count(chr(10))}-lines.cl"
    user.write({name: text})
    return Workload(Path(name), "render", cold_target=f"at least {SPEED_UP[device]}", large=True)


def _darktable(user: User, device: str) -> Workload:
    source, options = inputs.darktable_basic()
    images = '{ image = "64x4", seed = 1 }, { image = "64x4" }'
    numbers = "{ int = 64 }, { int = 4 }, { float = 0.1 }, { float = 1.7 }"
    trial = f'global_size = "64x4"\nlocal_size = "64x1"\narguments = [{images}, {numbers}]'
    return Workload(source, "exposure", options, trial=trial)


def _hashcat(user: User, device: str) -> Workload:
    source, options = inputs.hashcat()
    target = "at most 0.5" if device == "nvidia" else "at most 1"
    buffers = ", ".join(['{ buffer = "uint", count = 64 }'] * 25)
    trial = f"global_size = 64\nlocal_size = 64\narguments = [{buffers}]"
    return Workload(source, "m00000_sxx", options, warm_target=target, trial=trial)


def _silx(user: User, device: str) -> Workload:
    shutil.copy(inputs.silx() / "bitonic.cl", user.folder)
    return Workload(Path("bitonic.cl"), "bsort_all", large=True)


PROGRAMS: dict[str, Callable[[User, str], Workload]] = {
    "shader": _shader,
    "darktable": _darktable,
    "hashcat": _hashcat,
    "silx": _silx,
}


class Starts:
    """Fresh processes for one workload. Each must give the same bytes as the others."""

    def __init__(self, user: User, workload: Workload) -> None:
        self._user, self._workload = user, workload
        self._warm = {name: tempfile.mkdtemp(dir=user.root) for name in CACHES}
        self._digests: dict[int, str] = {}

    def run(
        self, route: str, items: int = SMALL, *, warm: bool = False
    ) -> subprocess.CompletedProcess[str]:
        source, kernel, options, *_ = self._workload
        # As for most users, the config file is looked for in its usual place and is not there.
        env = {"CLFARM_CONFIG": "", "XDG_CONFIG_HOME": str(self._user.root / "config")}
        env |= self._warm if warm else {}
        command = (sys.executable, PROCESS, route, source, kernel, items, *options)
        ran: subprocess.CompletedProcess[str] = self._user.run(*command, env=env, status=None)
        return ran

    def seconds(self, route: str, items: int = SMALL, *, warm: bool = False) -> list[float]:
        """The whole time, then the time of each part if the route gives those."""
        if (ran := self.run(route, items, warm=warm)).returncode:
            sys.exit(f"the route {route} failed:\n{ran.stderr}")
        seconds, digest, *parts = ran.stdout.split()
        if self._digests.setdefault(items, digest) != digest:
            sys.exit(f"the route {route} gave another output for {self._workload.source.name}")
        return [float(seconds), *map(float, parts)]


def install(user: User, workload: Workload, starts: Starts) -> str | None:
    """Why the workload cannot be measured on this driver, if it cannot."""
    # This also fills the warm cache, and PyOpenCL's cache of launch code, which every route shares.
    if (ran := starts.run("save", warm=True)).returncode:
        return f"the driver cannot build and launch it from source: {_error(ran)}"
    project = f"[[program]]\nsource = {json.dumps(str(workload.source))}\nlocal_sizes = [64]\n"
    project += f"options = {json.dumps(workload.options)}\n"
    if workload.trial and user.driver == "mesa":
        project += f'[[program.trial]]\nkernel = "{workload.kernel}"\n{workload.trial}\n'
    user.write({"clfarm.toml": project})
    device = drivers.selector(user.driver)
    if (ran := user.clfarm("submit", "--device", device, status=None)).returncode:
        return f"the farm cannot build it: {_error(ran)}"
    user.clfarm("install")
    return None


def _error(ran: subprocess.CompletedProcess[str]) -> str:
    lines = f"{ran.stdout}\n{ran.stderr}".strip().splitlines() or [""]
    errors = [line for line in lines if "error:" in line.lower()]
    return f"exit status {ran.returncode}; {' '.join(errors[:2] or lines[-1:])[:400]}"


def measure(user: User, workload: Workload, arguments: argparse.Namespace) -> None:
    starts = Starts(user, workload)
    if reason := install(user, workload, starts):
        print(f"{workload.source.name}: not measured, as {reason}", flush=True)
        return
    # Intel's CPU runtime has no cache to warm.
    has_cache = user.driver != "intel"
    cold_runs = max(1, min(arguments.cold_runs, arguments.runs))
    if has_cache and workload.large:
        starts.seconds("source", LARGE, warm=True)
    times: dict[str, list[float]] = defaultdict(list)
    for run in range(arguments.runs if has_cache else cold_runs):
        times["clfarm"] += starts.seconds("clfarm")
        if has_cache:
            times["warm"] += starts.seconds("source", warm=True)
        if arguments.profile:
            times["floor"] += starts.seconds("floor")
            for part, seconds in zip(PARTS, starts.seconds("profile")[1:], strict=True):
                times[part].append(seconds)
        if run < cold_runs:
            times["source"] += starts.seconds("source")
            times["binary"] += starts.seconds("binary")
        if run < cold_runs and has_cache and workload.large:
            times["large"] += starts.seconds("clfarm", LARGE)
            times["large warm"] += starts.seconds("source", LARGE, warm=True)
    print(f"{workload.source.name}: every route gave the same bytes")
    print_times(workload, times)


def print_times(workload: Workload, times: dict[str, list[float]]) -> None:
    served = times["clfarm"][: len(times["source"])]
    bench.print_ratio("  from source / clfarm", times["source"], served, workload.cold_target)
    bench.print_ratio("  plain binary / clfarm", times["binary"], served, "none")
    if warm := times.get("warm"):
        if min(warm) > min(times["source"]) / 2:
            print("  the driver's cache saved less than half, so it may not be warm:")
        bench.print_ratio("  clfarm / warm cache", times["clfarm"], warm, workload.warm_target)
    if "large" in times:
        bench.print_ratio(
            f"  the same, {LARGE:,} items", times["large"], times["large warm"], "none"
        )
    if "floor" in times:
        if warm:
            bench.print_ratio("  floor / warm cache", times["floor"], warm, "none")
        for part in (*PARTS, "floor"):
            milliseconds = [1000 * seconds for seconds in times[part]]
            print(f"  {part}: {bench.spread(milliseconds)} ms", flush=True)


def main() -> None:
    parser = bench.parser(__doc__, runs=9, devices=list(LINES))
    parser.add_argument(
        "--programs",
        nargs="+",
        choices=PROGRAMS,
        help="by default shader, darktable and hashcat; on windows, shader",
    )
    parser.add_argument("--cold-runs", type=int, default=3, help="runs of the slow baselines")
    parser.add_argument("--silx", action="store_true", help="also silx's bitonic sort")
    parser.add_argument(
        "--profile",
        action="store_true",
        help="also the parts of a hit, and its floor: bare PyOpenCL, after all imports",
    )
    arguments = parser.parse_args()
    windows = (device := arguments.device) == "windows"
    names = arguments.programs or (["shader"] if windows else ["shader", "darktable", "hashcat"])
    with bench.windows_farm() if windows else bench.farm(device) as (_, user):
        for name in dict.fromkeys([*names, *["silx"] * arguments.silx]):
            measure(user, PROGRAMS[name](user, device), arguments)


if __name__ == "__main__":
    main()
