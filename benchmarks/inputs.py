"""Programs for benchmarks and tests: generated ones, and other projects' own, fetched by name."""

import random
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from clfarm import settings

DARKTABLE_OPTIONS = ["-w", "-cl-fast-relaxed-math", "-DUNKNOWN=1"]
LINES_PER_FUNCTION = 41


def shader(lines: int, seed: int = 1) -> str:
    """A branchy shader of at least this many lines, whose compile time grows with it.

    Launch `render` on two buffers of float4: one value per work-item, and a table of 64.
    """
    chance = random.Random(seed)
    count = -(-lines // LINES_PER_FUNCTION)
    text = []
    for number in range(count):
        text += [f"float4 layer{number}(float4 point, global const float4 *table) {{"]
        text += ["  float4 tint = point, glow = point.wxyz;"]
        for _ in range(12):
            bias, edge = chance.random(), chance.random()
            text += [
                f"  tint = mad(tint, glow.ywzx, (float4)({bias:.5f}f));",
                "  glow = glow * table[(int)fabs(tint.z) & 63] + native_sin(tint);",
                f"  if (tint.x > {edge:.3f}f) tint = fmin(tint, glow);",
            ]
        text += ["  return tint + glow;", "}"]
    text += [
        "kernel void render(global float4 *image, global const float4 *table) {",
        "  int at = get_global_id(0);",
        f"  switch (at % {count}) {{",
        *(f"  case {n}: image[at] = layer{n}(image[at], table); break;" for n in range(count)),
        "  }",
        "}",
    ]
    return "\n".join(text) + "\n"


def darktable() -> Path:
    """The folder of darktable's kernels."""
    return _debian("darktable") / "usr/share/darktable/kernels"


def darktable_basic() -> tuple[Path, list[str]]:
    """darktable's largest program, and the options that darktable gives it."""
    folder = darktable()
    return folder / "basic.cl", [*DARKTABLE_OPTIONS, f"-I{folder}"]


def hashcat() -> tuple[Path, list[str]]:
    """One of hashcat's programs, and the options that hashcat gives it on a CPU."""
    folder = _debian("hashcat-data") / "usr/share/hashcat/OpenCL"
    values = {"LOCAL_MEM_TYPE": 2, "VENDOR_ID": 64, "CUDA_ARCH": 0, "VECT_SIZE": 1}
    values |= {"DEVICE_TYPE": 2, "DGST_R0": 0, "DGST_R1": 3, "DGST_R2": 2, "DGST_R3": 1}
    values |= {
        "DGST_ELEM": 4,
        "KERN_TYPE": 0,
        "ATTACK_EXEC": 11,
        "ATTACK_KERN": 0,
        "ATTACK_MODE": 0,
    }
    instructions = (
        "ADD ADDC SUB SUBC VADD VADDC VADD_CO VADDC_CO VSUB VSUBB VSUB_CO VSUBB_CO VPERM VADD3"
        " VBFE BFE LOP3 MOV64 PRMT"
    )
    values |= {f"HAS_{name}": 0 for name in instructions.split()}
    options = ["-w", "-DKERNEL_STATIC", f"-DINCLUDE_PATH={folder}", "-DXM2S(x)=#x"]
    options += ["-DM2S(x)=XM2S(x)", *(f"-D{name}={value}" for name, value in values.items())]
    return folder / "m00000_a0-pure.cl", options


def silx() -> Path:
    """The folder of silx's kernels."""
    folder = _cache() / "silx"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=_cache()) as scratch:
            download = ["download", "-q", "--no-deps", "--only-binary=:all:", "-d", scratch, "silx"]
            subprocess.run([sys.executable, "-m", "pip", *download], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wanted = [name for name in wheel.namelist() if "/resources/opencl/" in name]
                wheel.extractall(f"{scratch}/files", wanted)
            Path(scratch, "files").rename(folder)
    return folder / "silx/resources/opencl"


def python_with(requirements: Sequence[str], venv: Path | None = None) -> Path:
    """The Python of a virtual environment that has these packages, made when first needed."""
    venv = venv or _cache() / "applications"
    python = venv / "bin" / "python"
    if not (venv / "bin" / "pip").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    install = ["install", "-q", "--disable-pip-version-check", "--only-binary=:all:"]
    subprocess.run([python, "-m", "pip", *install, *requirements], check=True)
    return python


def _debian(package: str) -> Path:
    folder = _cache() / package
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=_cache()) as scratch:
            subprocess.run(["apt-get", "-qq", "download", package], cwd=scratch, check=True)
            archive = next(Path(scratch).glob("*.deb"))
            subprocess.run(["dpkg", "-x", archive, f"{scratch}/files"], check=True)
            Path(scratch, "files").rename(folder)
    return folder


def _cache() -> Path:
    folder = settings.tools() / "inputs"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
