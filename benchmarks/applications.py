"""First runs of unmodified applications under `clfarm run`, against their warm-cache runs.

    python -m benchmarks.applications [--device pocl|mesa|nvidia] [--runs N] [--only NAME]

Each application is recorded, submitted and installed, on the farm that the environment names or
on a local one in a scratch folder. Times are of the whole command. A first run has every cache
empty, PyOpenCL's too, and must print what the run from source printed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from clfarm import drivers, settings
from clfarm.run.environment import LAYER_VARIABLE
from clfarm.run.layer.compile import compile_layer

SOURCES = Path(__file__).resolve().with_name("unmodified")
CLFARM = (sys.executable, "-m", "clfarm_cli")
# The goal: a first run takes no more than this many warm runs, plus this many seconds.
FACTOR, ALLOWANCE = 1.1, 0.15


class Times(NamedTuple):
    source: float
    warm: float
    served: float

    @property
    def limit(self) -> float:
        return FACTOR * self.warm + ALLOWANCE


class Bench:
    def __init__(self, scratch: Path, device: str) -> None:
        self.scratch, self.device = scratch, device
        self.environ = os.environ | {
            "CLFARM_HOME": str(scratch / "home"),
            "CLFARM_TOOLS": str(settings.tools()),
            "RUSTICL_ENABLE": os.environ.get("RUSTICL_ENABLE", "llvmpipe"),
        }

    def empty_caches(self) -> dict[str, str]:
        root = tempfile.mkdtemp(dir=self.scratch)
        names = ("XDG_CACHE_HOME", *drivers.named(self.device).cache_variables)
        return {name: os.path.join(root, name) for name in names}

    def run(self, command: Sequence[str], more: dict[str, str] | None = None) -> tuple[float, str]:
        start = time.perf_counter()
        done = subprocess.run(
            command, env=self.environ | (more or {}), capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        return time.perf_counter() - start, done.stdout

    def measure(self, name: str, command: Sequence[str], runs: int) -> Times:
        warmed = self.empty_caches()
        source, expected = self.run(command, warmed)
        recording = str(self.scratch / f"{name}-recording")
        self.run([*CLFARM, "run", "--record", recording, "--", *command], warmed)
        self.run([*CLFARM, "submit", "--recording", recording, "--device", self.device])
        # Other devices of this machine were not submitted to; a real lack shows as a miss below.
        subprocess.run(
            [*CLFARM, "install", "--recording", recording], env=self.environ, capture_output=True
        )
        warm, served = [], []
        # In turns, so that both see the same load on the machine.
        for _ in range(runs):
            warm.append(self.run(command, warmed)[0])
            first = self.empty_caches() | {"CLFARM_REQUIRE_PREBUILT": "1"}
            seconds, printed = self.run([*CLFARM, "run", "--", *command], first)
            if printed != expected:
                sys.exit(f"{name} printed other results when served:\n{expected}\n{printed}")
            served.append(seconds)
        return Times(source, statistics.median(warm), statistics.median(served))

    def applications(self) -> Iterator[tuple[str, list[str]]]:
        platform = drivers.named(self.device).platforms[0]
        yield "pyopencl", [sys.executable, str(SOURCES / "algorithms.py"), platform]
        sgemm, layer = str(self.scratch / "sgemm"), self.scratch / "layer.so"
        command = ["cc", "-O2", str(SOURCES / "sgemm.c"), "-o", sgemm, "-lclblast", "-lOpenCL"]
        try:
            subprocess.run(command, check=True, capture_output=True)
            # A checkout that is not installed has no layer.
            compile_layer(layer)
        except (OSError, subprocess.CalledProcessError):
            print("clblast is left out: it needs a C compiler and libclblast-dev", file=sys.stderr)
            return
        self.environ[LAYER_VARIABLE] = str(layer)
        yield "clblast", [sgemm, platform]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="pocl", choices=["pocl", "mesa", "nvidia"])
    parser.add_argument("--runs", type=int, default=7, help="each time is the median of so many")
    parser.add_argument("--only", choices=["pyopencl", "clblast"])
    arguments = parser.parse_args()
    over = False
    print(f"{'':10}{'source':>10}{'warm':>10}{'served':>10}{'limit':>10}{'served/warm':>13}")
    with tempfile.TemporaryDirectory(prefix="clfarm-") as scratch:
        bench = Bench(Path(scratch), arguments.device)
        try:
            for name, command in bench.applications():
                if arguments.only not in (None, name):
                    continue
                times = bench.measure(name, command, max(arguments.runs, 1))
                cells = "".join(f"{seconds:8.3f} s" for seconds in (*times, times.limit))
                verdict = "  over the limit" * (times.served > times.limit)
                print(f"{name:10}{cells}{times.served / times.warm:13.2f}{verdict}", flush=True)
                over |= bool(verdict)
        finally:
            bench.run([*CLFARM, "down"])
    sys.exit(over)


if __name__ == "__main__":
    main()
