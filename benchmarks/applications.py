"""First runs of unmodified applications under `clfarm run`, against their warm-cache runs.

Each is recorded, submitted and installed. Times are of the whole command. A first run has every
cache empty, PyOpenCL's too, and must print what the run from source printed.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import bench
from clfarm.intercept.environment import LAYER_VARIABLE
from clfarm.intercept.layer.compile import compile_layer
from clfarm_workers import drivers
from tests.support.user import User

SOURCES = Path(__file__).resolve().with_name("unmodified")
# A first run should take no more than this many warm runs, plus this many seconds.
FACTOR, ALLOWANCE = 1.1, 0.15


def empty_caches(user: User) -> dict[str, str]:
    root = tempfile.mkdtemp(dir=user.root)
    names = ("XDG_CACHE_HOME", *drivers.named(user.driver).cache_variables)
    return {name: f"{root}/{name}" for name in names}


def measure(user: User, name: str, command: list[object], runs: int) -> None:
    def run(*words: object, env: dict[str, str]) -> tuple[float, str]:
        start = time.perf_counter()
        printed = user.run(*words, env=env).stdout
        return time.perf_counter() - start, printed

    warmed = empty_caches(user)
    source, expected = run(*command, env=warmed)
    user.clfarm("run", "--record", name, "--", *command, env=warmed)
    user.submit("--recording", name)
    user.clfarm("install", "--recording", name)
    warm, first = [], []
    for _ in range(runs):
        warm.append(run(*command, env=warmed)[0])
        variables = empty_caches(user) | {"CLFARM_REQUIRE_PREBUILT": "1"}
        seconds, printed = run(*bench.CLFARM, "run", "--", *command, env=variables)
        if printed != expected:
            sys.exit(f"{name} printed other results when served:\n{expected}\n{printed}")
        first.append(seconds)
    limit = FACTOR * statistics.median(warm) + ALLOWANCE
    print(f"{name}, from source: {source:.3g} s")
    bench.print_ratio(f"{name}, first run / warm run", first, warm, f"at most {limit:.3g} s")


def compile_sgemm(user: User) -> Path | None:
    sgemm, layer = user.root / "sgemm", user.root / "layer.so"
    command = ["cc", "-O2", SOURCES / "sgemm.c", "-o", sgemm, "-lclblast", "-lOpenCL"]
    try:
        subprocess.run(command, check=True, capture_output=True)
        # A checkout that is not installed has no layer.
        compile_layer(layer)
    except (OSError, subprocess.CalledProcessError):
        return None
    user.variables[LAYER_VARIABLE] = str(layer)
    return sgemm


def main() -> None:
    arguments = bench.parser(__doc__, runs=9).parse_args()
    platform = drivers.named(arguments.device).platforms[0]
    with bench.farm(arguments.device) as (_, user):
        algorithms = [sys.executable, SOURCES / "algorithms.py", platform]
        measure(user, "PyOpenCL", algorithms, arguments.runs)
        if sgemm := compile_sgemm(user):
            measure(user, "CLBlast", [sgemm, platform], arguments.runs)
        else:
            print("CLBlast is left out: it needs a C compiler and libclblast-dev")


if __name__ == "__main__":
    main()
