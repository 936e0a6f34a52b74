"""Whether nightly runs on a busy machine raise false alarms, and catch a real slowdown.

Busy loops on every core come and go. The project is first left unchanged, and then has only a
comment changed each night, so that its timings are really compared. Last, its shader grows.
"""

import contextlib
import datetime as dt
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks import bench
from benchmarks.inputs import shader
from clfarm_farm.nightly.runs import Runs
from tests.support.git import GitRepository

PROJECT = """
[[program]]
source = "k.cl"
local_sizes = ["64"]

[[program.trial]]
kernel = "render"
global_size = 4096
local_size = 64
arguments = [
    { buffer = "float4", count = 4096, seed = 1 },
    { buffer = "float4", count = 64, seed = 2 },
]
"""


@contextlib.contextmanager
def busy(loops: int) -> Iterator[None]:
    running = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(loops)]
    try:
        yield
    finally:
        for process in running:
            process.kill()
            process.wait()


def main() -> None:
    parser = bench.parser(__doc__, runs=10)
    parser.add_argument("--lines", type=int, default=80)
    parser.add_argument("--grown-lines", type=int, default=160)
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    with bench.farm(options.device) as (cluster, user):
        repository = GitRepository(user.root / "repository")
        repository.commit({"clfarm.toml": PROJECT})
        at = (dt.datetime.now() + dt.timedelta(hours=12)).strftime("%H:%M")
        user.clfarm("nightly", "add", "noise", "--git", repository.folder, "--at", at)

        def night(source: str, loops: int) -> Any:
            repository.commit({"k.cl": source})
            with busy(loops):
                return user.json("nightly", "run", "noise", status=None)

        source, alarms = shader(options.lines), 0
        for title, comment in (("unchanged", ""), ("a comment changed", "// night {}\n")):
            nights = [
                night(source + comment.format(n), cores * (n % 2)) for n in range(options.runs)
            ]
            alarms += (wrong := sum(one["verdict"] != "green" for one in nights))
            wall, cpu = (
                bench.spread([_build_seconds(one, clock) for one in nights])
                for clock in ("seconds", "cpu_seconds")
            )
            print(f"{title}: {wrong} of {len(nights)} not green; wall {wall} s, CPU {cpu} s")
        runs = Runs(cluster.client, "noise").newest_first()
        print(f"nights that needed a repeat: {sum(len(run.submissions) > 1 for run in runs)}")
        grown = night(shader(options.grown_lines), cores)
        caught = [change for change in grown["changes"] if change["kind"] == "slower"]
        for change in caught:
            print(f"caught {change['detail']}, {change['new'] / change['old']:.1f} times")
    if alarms or not caught:
        sys.exit(f"{alarms} false alarms, and the slowdown was {'caught' if caught else 'missed'}")


def _build_seconds(night: Any, clock: str) -> float:
    return float(sum(night["builds"][0][clock][phase] for phase in ("compile", "finish")))


if __name__ == "__main__":
    main()
