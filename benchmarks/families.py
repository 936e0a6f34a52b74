"""Families: building for all of NVIDIA's, the old assembler's code, and a check and a hit.

python -m benchmarks.families [--device pocl|nvidia] [--runs N] [--only builds|kernels|hits]
"""

import shlex
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import bench, inputs
from benchmarks.first_result import LINES, PROCESS
from clfarm_workers import drivers
from clfarm_workers.builder.capacity import default_jobs
from clfarm_workers.drivers.nvidia import NvidiaToolchain
from tests.support.farm import Cluster
from tests.support.shim import shim
from tests.support.user import User

_IMAGES = (
    '{ image = "4096x2048", seed = 1 }, { image = "4096x2048" }, { int = 4096 }, { int = 2048 }'
)
_DARKTABLE_TRIALS = {
    ("basic.cl", "exposure"): "{ float = 0.1 }, { float = 1.7 }",
    ("extended.cl", "velvia"): "{ float = 0.4 }, { float = 0.6 }",
    ("extended.cl", "vibrance"): "{ float = 0.3 }",
    ("soften.cl", "soften_overexposed"): "{ float = 0.8 }, { float = 1.2 }",
}
_SHADER_TRIAL = """
[[program]]
source = "shader.cl"
[[program.trial]]
kernel = "render"
global_size = 1048576
local_size = 64
arguments = [
  { buffer = "float4", count = 1048576, seed = 1 }, { buffer = "float4", count = 64, seed = 2 }
]
"""


def measure_builds(cluster: Cluster, user: User, runs: int) -> None:
    folder = user.folder / "darktable"
    options = shlex.join([*inputs.DARKTABLE_OPTIONS, f"-I{folder}"])
    named = [*sorted(folder.glob("*.cl")), f"--options={options}"]
    builds = user.json("submit", *named, "--family", "nvidia")["builds"]
    made = [build for build in builds if build["for_family"]]
    loaded = sorted({build["device"] for build in made if build["loaded"]})
    kernels = sum(len(build["kernels"]) for build in made if build["loaded"])
    print(f"{len(made)} family builds; {kernels} kernels loaded from {', '.join(loaded)}")
    xargs = ["xargs", "-a", _assembler_commands(cluster, user), "-P", default_jobs(), "-L1", "env"]
    submit = [*bench.CLFARM, "submit", *named, "--rebuild"]
    turns = []
    for _ in range(runs):
        own, bare = bench.timed(user, *submit), bench.timed(user, *xargs)
        turns.append((bench.timed(user, *submit, "--family", "nvidia"), own + bare))
        print(f"own {own:.1f} s, ptxas {bare:.1f} s, all {turns[-1][0]:.1f} s", file=sys.stderr)
    what = f"every family / (own card + ptxas), {default_jobs()} at once"
    bench.print_ratio(what, *zip(*turns, strict=True), "at most 1.3")


def _assembler_commands(cluster: Cluster, user: User) -> Path:
    """A file of the farm's own commands on the farm's own PTX, the largest first."""
    farm = cluster.client
    (device,) = farm.fleet.select()
    driver, commands = drivers.of(device.fingerprint), []
    assert isinstance(driver, NvidiaToolchain)
    routes = driver.routes(device)
    for build in farm.index.builds(device.fingerprint.id):
        intermediate = farm.read(build, build.intermediate)
        for family, route in routes.items():
            command, text = driver.assembly(intermediate, family, route)
            folder = Path(tempfile.mkdtemp(dir=user.root))
            (folder / "program.in").write_bytes(text)
            commands.append((len(text), shlex.join(["-C", str(folder), *command])))
    user.write({"commands": "".join(f"{line}\n" for _, line in sorted(commands, reverse=True))})
    return user.folder / "commands"


def measure_kernels(cluster: Cluster, user: User, runs: int) -> None:
    project = _SHADER_TRIAL
    for (source, kernel), values in _DARKTABLE_TRIALS.items():
        project += f"""
[[program]]
source = "darktable/{source}"
options = {inputs.DARKTABLE_OPTIONS}
[[program.trial]]
kernel = "{kernel}"
global_size = "4096x2048"
local_size = "16x16"
arguments = [{_IMAGES}, {values}]
"""
    user.write({"clfarm.toml": project, "shader.cl": inputs.shader(1640)})
    (device,) = cluster.client.fleet.select()
    trials: dict[str, dict[bool, list[dict]]] = {}
    for _ in range(runs):
        result = user.json("submit", "--rebuild", "--family", device.family, status=None)
        for build in result["builds"]:
            for trial in build["trials"]:
                both = trials.setdefault(trial["kernel"], {True: [], False: []})
                both[build["for_family"]].append(trial)
    print(f"Kernel time, {device.families[device.family]} / the driver's own assembler")
    for kernel, both in trials.items():
        outputs = {str(trial["outputs"]) for found in both.values() for trial in found}
        problem = next(filter(None, (trial["problem"] for trial in both[True])), None)
        same = "the same bytes" if len(outputs) == 1 else problem or "other bytes, within 1e-4"
        seconds = ([trial["seconds"] for trial in both[assembled]] for assembled in (True, False))
        bench.print_ratio(f"  {kernel} ({same})", *seconds, "none")


def measure_hits(cluster: Cluster, user: User, runs: int) -> None:
    """A stand-in driver reports a later version, or for PoCL another CPU."""
    user.write({"hit.cl": inputs.shader(LINES[user.driver])})
    user.submit("hit.cl", "--local-size", "64")
    user.clfarm("install", "hit.cl", "--local-size", "64")
    as_built = shim(user.root, user.driver) | {"CLFARM_REQUIRE_PREBUILT": "1"}
    outputs = set()

    def start(change: int | None = None) -> float:
        changed = {"SHIM_DRIVER": f"{900 + (change or 0)}.1"} if user.driver == "nvidia" else {}
        changed = changed or {"SHIM_DEVICE": f"CPU {change}"}
        env = as_built | ({} if change is None else changed)
        ran = user.run(sys.executable, PROCESS, "clfarm", "hit.cl", "render", 256, env=env)
        seconds, digest = ran.stdout.split()
        outputs.add(digest)
        return float(seconds)

    start()
    first = [start(change) for change in range(runs)]
    turns = [(start(0), start()) for _ in range(5 * runs)]
    if len(outputs) > 1:
        sys.exit(f"the routes gave different outputs: {outputs}")
    hit = statistics.median(family for family, _ in turns)
    print(f"The check: {bench.spread([seconds - hit for seconds in first])} s; target under 2")
    bench.print_ratio("A family's hit / an exact one", *zip(*turns, strict=True), "at most 1.1")


def main() -> None:
    parts = {"builds": measure_builds, "kernels": measure_kernels, "hits": measure_hits}
    parser = bench.parser(__doc__, runs=3)
    parser.add_argument("--only", choices=list(parts))
    arguments = parser.parse_args()
    chosen = [arguments.only] if arguments.only else list(parts)
    if arguments.device != "nvidia":
        chosen = [name for name in chosen if name == "hits" and arguments.device == "pocl"]
    if not chosen:
        sys.exit("only NVIDIA has assemblers, and only NVIDIA and PoCL have families")
    with bench.farm(arguments.device) as (cluster, user):
        if chosen != ["hits"]:
            shutil.copytree(inputs.darktable(), user.folder / "darktable")
        for name in chosen:
            parts[name](cluster, user, arguments.runs)


if __name__ == "__main__":
    main()
