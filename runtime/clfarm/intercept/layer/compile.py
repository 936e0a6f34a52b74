"""Compiles the layer. The package's build runs this file, so it imports nothing of clfarm.

In a checkout that is not installed: python -m clfarm.intercept.layer.compile
"""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

LIBRARY = Path(__file__).resolve().with_name("libclfarm_layer.so")
_C_LIBRARY = LIBRARY.parents[2] / "c"
# `nodelete`, since a driver's thread may call back after a loader has dropped its layers.
_FLAGS = "-std=c11 -O2 -Wall -Wextra -shared -fPIC -fvisibility=hidden -pthread -Wl,-z,nodelete"


def compile_layer(output: Path = LIBRARY, flags: Sequence[str] = ()) -> None:
    """Raises `OSError` if there is no compiler, and `CalledProcessError` if it fails."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    lookup = {*_C_LIBRARY.glob("clfarm_*.c")} - {_C_LIBRARY / "clfarm_program.c"}
    sources = sorted(map(str, {*LIBRARY.parent.glob("*.c"), *lookup}))
    folders = f"-I{LIBRARY.parent}", f"-I{_C_LIBRARY}"
    command = [*compiler, *_FLAGS.split(), *folders, *flags, *sources, "-ldl", "-o", str(output)]
    subprocess.run(command, check=True)


if __name__ == "__main__":
    compile_layer()
