"""Time to the first result in a fresh process: clfarm beside source, a plain binary, a warm cache.

python -m benchmarks.first_result [--device pocl|mesa|nvidia|windows] [--runs N] [--silx]

`windows` is Intel's CPU runtime for Windows, under Wine. Run .ci/wine first.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import bench, inputs
from tests.support.user import User

LINES = {"nvidia": 8200, "pocl": 1640, "mesa": 410, "windows": 8200}
SPEED_UP = {"nvidia": 100, "pocl": 30, "mesa": 20, "windows": 20}
PROCESS = Path(__file__).parent / "processes" / "first_result.py"
CACHES = ("POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "CUDA_CACHE_PATH")


def measure(user: User, source: str, kernel: str, runs: int, cold_runs: int, target: str) -> None:
    user.submit(source, "--local-size", "64")
    user.clfarm("install", source)
    warm = {name: tempfile.mkdtemp(dir=user.root) for name in CACHES}
    hashes: dict[int, set[str]] = {}

    def start(route: str, items: int = 256, env: dict[str, str] | None = None) -> float:
        env = {"CLFARM_REQUIRE_PREBUILT": "1", **(env or {})}
        ran = user.run(sys.executable, PROCESS, route, source, kernel, items, env=env)
        seconds, digest = ran.stdout.split()
        hashes.setdefault(items, set()).add(digest)
        return float(seconds)

    # Intel's CPU runtime has no cache to warm.
    has_cache = user.driver != "intel"
    # This also fills PyOpenCL's cache of launch code, which every route then shares.
    start("save", env=warm)
    if has_cache:
        start("source", 2**20, warm)
    times: dict[str, list[float]] = {}
    for run in range(runs if has_cache else cold_runs):
        turn = {"clfarm": start("clfarm")}
        if has_cache:
            turn["warm"] = start("source", env=warm)
        if run < cold_runs:
            turn |= {"source": start("source"), "binary": start("binary")}
        if run < cold_runs and has_cache:
            turn |= {"large": start("clfarm", 2**20), "large warm": start("source", 2**20, warm)}
        for route, seconds in turn.items():
            times.setdefault(route, []).append(seconds)
    if any(len(found) > 1 for found in hashes.values()):
        sys.exit(f"the routes gave different outputs: {hashes}")
    if has_cache and min(times["warm"]) > min(times["source"]) / 2:
        sys.exit(f"the driver's cache was not warm: {times}")
    print(f"{source}: every route gave the same bytes")
    served = times["clfarm"][:cold_runs]
    bench.print_ratio("  from source / clfarm", times["source"], served, target)
    bench.print_ratio("  plain binary / clfarm", times["binary"], served, "none")
    if not has_cache:
        return
    bench.print_ratio("  clfarm / warm cache", times["clfarm"], times["warm"], "at most 1")
    bench.print_ratio("  the same, 1,048,576 items", times["large"], times["large warm"], "none")


def main() -> None:
    parser = bench.parser(__doc__, runs=9, devices=list(LINES))
    parser.add_argument("--cold-runs", type=int, default=3, help="runs of the slow baselines")
    parser.add_argument("--silx", action="store_true", help="also silx's bitonic sort")
    arguments = parser.parse_args()
    device, runs = arguments.device, (arguments.runs, min(arguments.cold_runs, arguments.runs))
    with bench.windows_farm() if device == "windows" else bench.farm(device) as (_, user):
        text = inputs.shader(LINES[device])
        name = f"shader-{text.count(chr(10))}-lines.cl"
        user.write({name: text})
        measure(user, name, "render", *runs, f"at least {SPEED_UP[device]}")
        if arguments.silx:
            shutil.copy(inputs.silx() / "bitonic.cl", user.folder)
            measure(user, "bitonic.cl", "bsort_all", *runs, "none")


if __name__ == "__main__":
    main()
