"""An export by darktable 4.2, which needs settings of its own to use OpenCL on a CPU."""

import random
import re
from pathlib import Path

from benchmarks.applications import runs
from benchmarks.applications.workload import ApplicationError, Workload
from tests.support.user import User

WIDTH, HEIGHT = 128, 96
# Positions in the value of a device's entry in darktablerc.
_DISABLED, _BENCHMARK = 7, 8


def export(program: Path, user: User) -> Workload:
    # A PPM file holds only pixels, so its hash does not depend on a date or a path.
    image, exported = user.folder / "in.ppm", user.folder / "out.ppm"
    pixels = random.Random(1).randbytes(WIDTH * HEIGHT * 3)
    image.write_bytes(f"P6\n{WIDTH} {HEIGHT}\n255\n".encode() + pixels)
    command = [program, image, exported, "--width", 100, "--core", "-d", "opencl", "-d", "perf"]
    device = _enabled_device(Workload(command, output=exported), user)
    # With a checksum, darktable times the device against the CPU and may turn OpenCL off.
    command += ["--conf", "opencl_checksum=OFF", "--conf", device]
    # PoCL 3.1 does not understand darktable's quoted -I, but does search the working directory.
    kernels = program.resolve().parents[1] / "share/darktable/kernels"
    folder = kernels if user.driver == "pocl" else None
    return Workload(command, folder=folder, output=exported, check=_check_opencl_did_the_work)


def _enabled_device(probe: Workload, user: User) -> str:
    """darktable names a new device in its settings, and disables it if it is a CPU."""
    with runs.empty_home(user) as home:
        runs.run(probe, user, home, "probe")
        settings = (home / "XDG_CONFIG_HOME/darktable/darktablerc").read_text()
    entry = re.search(r"^(cldevice_v4_[a-z0-9]+)=(.+)$", settings, re.MULTILINE)
    if entry is None:
        raise ApplicationError("darktable found no OpenCL device, or is not version 4.2")
    values = entry[2].split()
    values[_DISABLED] = "0"
    # A device that has no time yet is benchmarked at every start in an empty home.
    values[_BENCHMARK] = "1.0"
    return f"{entry[1]}={' '.join(values)}"


def _check_opencl_did_the_work(stdout: str) -> None:
    """After any OpenCL error darktable exports without it, and still exits with 0."""
    # To darktable, every OpenCL device is a GPU.
    places = set(re.findall(r"\[export\] processed `.*' on (CPU|GPU)", stdout))
    if places != {"GPU"} or "falling back to cpu path" in stdout:
        raise ApplicationError("darktable did not use OpenCL for the whole export")
