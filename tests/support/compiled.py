"""The C programs that tests share. Each is compiled once, by the first process that wants it."""

import shutil
import subprocess
from pathlib import Path

import pytest

from clfarm.files import FileLock
from clfarm.intercept.layer.compile import LIBRARY, compile_layer

TESTS = Path(__file__).parents[1]
C_LIBRARY = LIBRARY.parents[2] / "c"
SANITIZE = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
OPENCL = ["-l:libOpenCL.so.1", "-pthread", "-ldl"]
_CAN_COMPILE = bool(shutil.which("cc")) and Path("/usr/include/CL/cl_layer.h").exists()
_WHY_NOT = "needs a C compiler and the OpenCL headers"
needs_compiler = pytest.mark.skipif(not _CAN_COMPILE, reason=_WHY_NOT)


def need_compiler():
    if not _CAN_COMPILE:
        pytest.skip(_WHY_NOT)


class Compiled:
    def __init__(self, folder):
        need_compiler()
        self._folder = folder

    def layer(self):
        return self._once("layer.so", lambda path: compile_layer(path, ["-Werror"]))

    def sanitized_layer(self):
        return self._once("sanitized.so", lambda path: compile_layer(path, [*SANITIZE, "-Werror"]))

    def layer_application(self):
        return self._program("layer-application", TESTS / "layer/application.c")

    def library_application(self):
        strictly = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{C_LIBRARY}"
        sources = TESTS / "c/application.c", *C_LIBRARY.glob("*.c")
        return self._program("library-application", *strictly, *sources)

    def _program(self, name, *arguments):
        command = ["cc", *SANITIZE, *arguments, *OPENCL, "-o"]
        return self._once(name, lambda path: subprocess.run([*command, path], check=True))

    def _once(self, name, make):
        path, partial = self._folder / name, self._folder / f"{name}.partial"
        with FileLock(self._folder / f"{name}.lock"):
            if not path.exists():
                make(partial)
                partial.rename(path)
        return path
