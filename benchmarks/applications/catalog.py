"""The applications: how each is obtained, and the small, repeatable work that it is given."""

import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import inputs
from benchmarks.applications import darktable
from benchmarks.applications.workload import ApplicationError, Setup, Workload
from clfarm_workers import drivers

SOURCES = Path(__file__).resolve().parents[1] / "unmodified"
# The inputs come from NumPy's generator, whose numbers may change between versions.
NUMPY = "numpy==2.4.6"


def _pyopencl(setup: Setup) -> list[Workload]:
    return [Workload([sys.executable, SOURCES / "algorithms.py", _platform(setup)])]


def _clblast(setup: Setup) -> list[Workload]:
    sgemm = setup.user.folder / "sgemm"
    command = ["cc", "-O2", SOURCES / "sgemm.c", "-o", sgemm, "-lclblast", "-lOpenCL"]
    try:
        subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise ApplicationError("install the Debian packages gcc and libclblast-dev") from error
    return [Workload([sgemm, _platform(setup)])]


def _tinygrad(setup: Setup) -> list[Workload]:
    return [Workload(_script(setup, "tinygrad_network.py", "tinygrad==0.14.0"), {"DEV": "CL"})]


def pyfai(setup: Setup) -> list[Workload]:
    packages = ("pyFAI==2026.9.0", "silx==3.1.3", "pyopencl", "mako")
    return [Workload(_script(setup, "pyfai_integration.py", *packages))]


def _opencv(setup: Setup) -> list[Workload]:
    command = _script(setup, "opencv_filters.py", "opencv-python-headless==5.1.0.95")
    # OpenCV takes only a GPU unless it is told otherwise.
    kind = "GPU" if setup.user.driver == "nvidia" else "CPU"
    return [Workload(command, {"OPENCV_OPENCL_DEVICE": f":{kind}:"})]


def _lightgbm(setup: Setup) -> list[Workload]:
    return [Workload(_script(setup, "lightgbm_trees.py", "lightgbm==4.7.0"))]


def _ffmpeg(setup: Setup) -> list[Workload]:
    ffmpeg = _program("ffmpeg", package="ffmpeg")
    filters = "format=yuv420p,hwupload,avgblur_opencl=3,unsharp_opencl,hwdownload,format=yuv420p"

    def command(size: str) -> list[object]:
        device = ["-init_hw_device", "opencl=cl:0.0", "-filter_hw_device", "cl"]
        frames = ["-f", "lavfi", "-i", f"testsrc2=size={size}:rate=5:duration=1"]
        return [ffmpeg, "-v", "error", *device, *frames, "-vf", filters, "-f", "framemd5", "-"]

    # The blur leaves its local size to the driver, which chooses it by the frame's size.
    return [Workload(command("320x240")), Workload(command("426x238"), variant="other size")]


def _hashcat(setup: Setup) -> list[Workload]:
    password = "abc"
    digest = hashlib.md5(password.encode()).hexdigest()

    def check(stdout: str) -> None:
        if f"{digest}:{password}" not in stdout.splitlines():
            raise ApplicationError("hashcat did not find the password")

    # A fixed -n and -u keep hashcat from tuning its launches by the clock.
    options = "-m 0 -a 3 -D 1,2 -n 8 -u 8 --force --quiet --potfile-disable --backend-ignore-cuda"
    command = [_program("hashcat", package="hashcat"), *options.split(), digest, "?l?l?l"]
    return [Workload(command, check=check)]


def _darktable(setup: Setup) -> list[Workload]:
    return [darktable.export(_program("darktable-cli", package="darktable"), setup.user)]


def _platform(setup: Setup) -> str:
    return drivers.named(setup.user.driver).platforms[0]


def _script(setup: Setup, name: str, *requirements: str) -> list[object]:
    try:
        return [inputs.python_with([*requirements, NUMPY], setup.venv), SOURCES / name]
    except subprocess.CalledProcessError as error:
        raise ApplicationError(f"{requirements[0]} could not be installed; see above") from error


def _program(name: str, *, package: str) -> Path:
    if found := shutil.which(name):
        return Path(found)
    raise ApplicationError(f"{name} is missing: install the Debian package {package}")


# The first workload of each application is the one that is recorded.
APPLICATIONS: dict[str, Callable[[Setup], list[Workload]]] = {
    "pyopencl": _pyopencl,
    "clblast": _clblast,
    "tinygrad": _tinygrad,
    "opencv": _opencv,
    "ffmpeg": _ffmpeg,
    "lightgbm": _lightgbm,
    "hashcat": _hashcat,
    "darktable": _darktable,
}
