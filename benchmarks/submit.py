"""What `clfarm submit` costs beyond the compile, and what an idle worker costs.

python -m benchmarks.submit [--device pocl|mesa|nvidia] [--runs N] [--lines N] [--only-basic]
"""

import os
import shlex
import sys
import time
from pathlib import Path

from msgspec.structs import replace

from benchmarks import bench, inputs
from clfarm.records import new_id
from clfarm_farm.projects.project_file import load_project
from clfarm_workers.builder.capacity import default_jobs
from clfarm_workers.sandbox import process_tree
from tests.support.farm import Cluster, eventually
from tests.support.kernels import writes
from tests.support.user import User

LINES = {"nvidia": 5000, "pocl": 1640, "mesa": 820}
IDLE_SECONDS = 20


def cold(user: User, runs: int, lines: int) -> None:
    ours, bare = [], []
    for seed in range(runs):
        user.write({"shader.cl": inputs.shader(lines, seed)})
        ours.append(bench.timed(user, *bench.CLFARM, "submit", "shader.cl", "--local-size", 64))
        bare.append(bench.timed(user, sys.executable, bench.BARE_BUILD, "shader.cl", 64))
    bench.print_ratio("cold submit / bare compile", ours, bare, "at most 1.15")


def many_kernels(user: User, runs: int) -> None:
    """darktable's largest program, whose kernels PoCL finishes in parallel."""
    source, options = inputs.darktable_basic()
    submit = [*bench.CLFARM, "submit", source, "--rebuild", f"--options={shlex.join(options)}"]
    ours, bare = [], []
    for _ in range(runs):
        ours.append(bench.timed(user, *submit))
        bare.append(bench.timed(user, sys.executable, bench.BARE_BUILD, source, 0, *options))
    what = f"submit of basic.cl on {default_jobs()} cores / bare compile"
    bench.print_ratio(what, ours, bare, "at most 0.7 on 2 cores, and 0.2 on 16")
    (build,) = user.submit(*submit[len(bench.CLFARM) + 1 :])
    exists = bench.timed(user, *(word for word in submit if word != "--rebuild"))
    print(f"  a submit that compiles nothing: {exists:.2f} s")
    phases = (f"{name} {seconds:.2f} s" for name, seconds in build["seconds"].items() if seconds)
    print(f"  {', '.join(phases)}; finishing took {build['cpu_seconds']['finish']:.1f} s of CPU")


def existing(cluster: Cluster, user: User, runs: int) -> None:
    """One real build is indexed under 1,000 programs: `submit` reads only the index."""
    toml = f'[[program]]\nsource = "k.cl"\ndefines = {{N = {list(range(1000))}}}\n'
    user.write({"k.cl": writes(1), "many.toml": toml})
    (built,) = user.submit("k.cl")
    farm = cluster.client
    (build,) = farm.index.find(built["fingerprint"], [built["program_id"]])
    assert build
    for request in load_project(user.folder / "many.toml").requests(
        farm.fleet.select()[0].fingerprint
    ):
        farm.index.put(replace(build, id=new_id("b"), program_id=request.snapshot.id), None)
    commands = {
        "imports": (sys.executable, "-c", "import redis, typer"),
        "one": (*bench.CLFARM, "submit", "k.cl"),
        "many": (*bench.CLFARM, "submit", "many.toml"),
    }
    turns = [{n: bench.timed(user, *c) for n, c in commands.items()} for _ in range(3 * runs)]
    imports, one, many = ([turn[name] for turn in turns] for name in commands)
    bench.print_ratio("submit of one that exists / imports", one, imports, "at most 2")
    bench.print_ratio("submit of 1,000 that exist / of one", many, one, "at most 3")


def idle(cluster: Cluster) -> None:
    """The supervisor, the Celery process and the forkserver of a worker that has built before."""
    supervisor = cluster.workers[0].pid
    # A shared child outlives its last build by a few seconds.
    eventually(lambda: len(process_tree.descendants(supervisor)) == 2)
    pids = [supervisor, *process_tree.descendants(supervisor)]

    def cpu_seconds() -> float:
        rows = (Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split() for pid in pids)
        return sum(int(row[11]) + int(row[12]) for row in rows) / os.sysconf("SC_CLK_TCK")

    before = cpu_seconds()
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds() - before) / IDLE_SECONDS
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    lines = [line.split() for line in rollups.splitlines()]
    pss, rss = (
        sum(int(x[1]) for x in lines if x[0] == key) * 1024 / 1e6 for key in ("Pss:", "Rss:")
    )
    print(
        f"idle worker, {len(pids)} processes: {share:.2%} of a core, {pss:.0f} MB"
        f" ({rss:.0f} MB if shared pages count in each); target under 1% and 150 MB"
    )


def main() -> None:
    parser = bench.parser(__doc__, runs=3)
    parser.add_argument("--lines", type=int, help="of the shader, which should take 5 s or more")
    parser.add_argument("--only-basic", action="store_true", help="only basic.cl, on PoCL")
    arguments = parser.parse_args()
    with bench.farm(arguments.device) as (cluster, user):
        if arguments.device == "pocl":
            many_kernels(user, arguments.runs)
        if arguments.only_basic:
            return
        existing(cluster, user, arguments.runs)
        cold(user, arguments.runs, arguments.lines or LINES[arguments.device])
        idle(cluster)


if __name__ == "__main__":
    main()
