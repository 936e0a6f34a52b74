"""Many builds on the farm, with every check on, beside bare processes under `xargs -P`.

python -m benchmarks.throughput [--device pocl|mesa|nvidia] [--runs N] [--only small|darktable]
"""

import shlex
import shutil
import sys

from benchmarks import bench, inputs
from clfarm_workers.builder.capacity import default_jobs
from tests.support.user import User


def measure(user: User, folder: str, local_size: int, options: list[str], runs: int) -> None:
    # Largest first for xargs too, as the farm does it.
    paths = sorted((user.folder / folder).glob("*.cl"), key=lambda path: -path.stat().st_size)
    user.write({"files": "".join(f"{path}\n" for path in paths)})
    bare = [sys.executable, bench.BARE_BUILD, "{}", local_size, *options]
    xargs = ["xargs", "-a", "files", "-P", default_jobs(), "-I{}", *bare]
    submit = [*bench.CLFARM, "submit", *paths, "--rebuild", f"--options={shlex.join(options)}"]
    submit += ["--local-size", local_size] if local_size else []
    turns = []
    for _ in range(runs):
        turns.append((bench.timed(user, *xargs), bench.timed(user, *submit)))
        print("bare {:.1f} s, farm {:.1f} s".format(*turns[-1]), file=sys.stderr)
    what = f"{len(paths)} {folder} builds, {default_jobs()} at once: bare / farm"
    least = 1.5 if user.driver == "nvidia" else 0.85
    bench.print_ratio(what, *zip(*turns, strict=True), f"at least {least}")


def main() -> None:
    parser = bench.parser(__doc__, runs=3)
    parser.add_argument("--only", choices=["small", "darktable"])
    parser.add_argument("--count", type=int, default=200, help="of small builds")
    arguments = parser.parse_args()
    with bench.farm(arguments.device) as (_, user):
        if arguments.only != "darktable":
            user.write({f"small/{n}.cl": inputs.shader(40, n) for n in range(arguments.count)})
            measure(user, "small", 64, [], arguments.runs)
        if arguments.only != "small":
            folder = shutil.copytree(inputs.darktable(), user.folder / "darktable")
            measure(
                user, "darktable", 0, [*inputs.DARKTABLE_OPTIONS, f"-I{folder}"], arguments.runs
            )


if __name__ == "__main__":
    main()
