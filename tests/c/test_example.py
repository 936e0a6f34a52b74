"""examples/cmake, built, installed, and run where there is no Python."""

import contextlib
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import drivers
from tests.support.compiled import needs_compiler
from tests.support.release import publish
from tests.support.user import User

EXAMPLE = Path(__file__).parents[2] / "examples/cmake"
CUBES = "0 1 8 27 64 125 216 343"
BINARIES = "share/powers/binaries"
# What drivers read besides their libraries. PoCL also runs the linker.
DRIVER_DATA = (
    "etc/ld.so.cache",
    "usr/share/pocl",
    "usr/lib/clc",
    "usr/lib*/llvm*/lib/clang/*/include",
)
_MOUNT_AND_ENTER = """root=$1 application=$1/$2; shift 2
for folder in dev proc sys; do mount --rbind /$folder "$root/$folder"; done
mount --bind "$application" "$application"
mount -o remount,bind,ro "$application"
exec chroot "$root" "$@"
"""

pytestmark = needs_compiler


class Start(NamedTuple):
    lookup: str
    result: str
    stderr: str
    caches: Path


class Root:
    """A root folder with the application, the libraries that it loads, and nothing else."""

    APPLICATION = "opt/it's moved"

    def __init__(self, user, installation):
        self.user, self.path = user, user.root / "root"
        self.application = self.path / self.APPLICATION
        shutil.copytree(installation, self.application)
        for folder in ("dev", "proc", "sys", "tmp"):
            (self.path / folder).mkdir()
        # A build from source needs the most. Without its folder it must work in here too.
        shutil.move(self.application / BINARIES, user.root / "binaries")
        trace = user.run(self.application / "bin/powers", env={"LD_DEBUG": "libs"}).stderr
        needed = re.findall(r"(?:calling init|initialize program): (/.*)", trace)
        needed += [path for pattern in DRIVER_DATA for path in Path("/").glob(pattern)]
        needed += ["/usr/bin/ld", shutil.which("env"), user.environment()["OCL_ICD_VENDORS"]]
        linked = ("gcc/*/*/crt*", "gcc/*/*/libgcc*", "*/lib[cm][._-]*", "*/libmvec*")
        needed += [path for pattern in linked for path in Path("/usr/lib").glob(pattern)]
        for path in map(Path, needed):
            for file in () if path.is_relative_to(self.path) else (path, *path.rglob("*")):
                self._copy(file)
        self.enter = ()

    def _copy(self, path):
        """With the links on the way to it. Returns where it really is."""
        real = Path("/")
        for part in path.parts[1:]:
            real = real.parent if part == ".." else real / part
            copy = self.path / real.relative_to("/")
            if real.is_symlink():
                if not copy.is_symlink():
                    copy.symlink_to(real.readlink())
                real = self._copy(real.parent / real.readlink())
            elif real.is_dir():
                copy.mkdir(exist_ok=True)
            elif real.exists() and not copy.exists():
                shutil.copy2(real, copy)
        return real

    def isolations(self):
        """Enters it in each way that this machine allows, the strictest first."""
        script = ("sh", "-ec", _MOUNT_AND_ENTER, "sh", self.path, self.APPLICATION)
        for name, enter in {
            "a user and a mount namespace": ("unshare", "--map-root-user", "--mount", *script),
            "a mount namespace": ("unshare", "--mount", *script),
            "a chroot": ("chroot", self.path),
        }.items():
            self.enter = enter
            if enter[0] == "chroot":
                self._make_devices()
            if self.run(shutil.which("env")).returncode == 0:
                yield name
        self.enter = ()

    def _make_devices(self):
        for device in [Path("/dev/null"), Path("/dev/urandom"), *Path("/dev").glob("nvidia*")]:
            with contextlib.suppress(OSError):
                os.mknod(
                    self.path / "dev" / device.name, stat.S_IFCHR | 0o666, device.stat().st_rdev
                )

    def run(self, *command, **variables):
        path = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
        kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        env = path | kept | drivers.variables(self.user.root, self.user.driver) | variables
        command = ["env", *self.enter, *command]
        return subprocess.run(command, env=env, capture_output=True, text=True, cwd="/")

    def start(self, **variables):
        """With empty driver caches. The home stays from one start to the next."""
        caches = Path(tempfile.mkdtemp(dir=self.path / "tmp"))
        top = Path("/") if self.enter else self.path
        names = ("POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "CUDA_CACHE_PATH")
        variables |= dict.fromkeys(names, str(top / "tmp" / caches.name))
        program = top / self.APPLICATION / "bin/powers"
        ran = self.run(program, HOME=str(top / "tmp"), POCL_DEBUG="llvm", **variables)
        lookup, result, *_ = [*ran.stdout.splitlines(), "", ""]
        return Start(lookup, result, ran.stderr, caches)

    def add_binaries(self):
        shutil.move(self.user.root / "binaries", self.application / BINARIES)
        self.user.run("chmod", "-R", "a-w", self.application)

    def assert_it_has_no_python(self):
        names = [name for _, folders, files in os.walk(self.path) for name in folders + files]
        assert [name for name in names if re.search(r"python|\.pyc?$", name, re.I)] == []
        for python in ("python", "python3", sys.executable):
            assert self.run(shutil.which("env"), python, "-c", "").returncode == 127

    def remove(self):
        """It holds a copy of LLVM."""
        self.user.run("chmod", "-R", "u+w", self.application)
        shutil.rmtree(self.path)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def pocl_compiles(start):
    """As PoCL 3.1 logs them: sources through its front end, and kernels made into machine code."""
    phrases = ("building from sources for device", "Generating an object file")
    return [start.stderr.count(phrase) for phrase in phrases]


def mesa_compiles(start):
    """The bytes that Mesa itself has put in its cache, as the start of its index counts them."""
    return [int.from_bytes((start.caches / "mesa_shader_cache/index").read_bytes()[:8], "little")]


def nvidia_compiles(start):
    """The entries of NVIDIA's cache for this kernel. The check may leave entries of its own."""
    return sum(b"powers" in data for data in files(start.caches).values())


@pytest.fixture(scope="module")
def installation(farm, tmp_path_factory):
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    author = User(tmp_path_factory.mktemp("example"), farm.variables)
    source = author.folder / "my source"
    shutil.copytree(EXAMPLE, source, ignore=shutil.ignore_patterns("build", "clfarm"))
    author.clfarm("c-library", source / "clfarm")
    program = Path(sys.executable).with_name("clfarm")
    flags = (f"-DCLFARM_EXECUTABLE={program}", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror")
    author.run("cmake", "-S", source, "-B", "my build", *flags)
    author.run("cmake", "--build", "my build", "-j2")
    author.run("cmake", "--install", "my build", "--prefix", author.root / "installation")
    shutil.rmtree(author.folder)
    return author.root / "installation"


# One test for both drivers, so that the example is built once however the tests are shared out.
def test_it_compiles_nothing_on_pocl_and_rusticl_where_there_is_no_python(installation, tmp_path):
    if drivers.pocl_is_downloaded():
        pytest.skip("needs a distribution's PoCL, whose compiler can be copied to another root")
    for driver in ("pocl", "mesa"):
        root = Root(User(tmp_path / driver).use(driver), installation)
        try:
            if not next(root.isolations(), None):
                pytest.skip("this machine allows neither a mount namespace nor a chroot")
            from_source = root.start()
            root.add_binaries()
            root.assert_it_has_no_python()
            before = files(root.application)
            served = root.start()
            assert files(root.application) == before
            assert from_source.lookup.startswith("miss (not-installed): "), from_source.stderr
            assert (served.lookup, served.result, from_source.result) == ("hit", CUBES, CUBES)
            compiles = pocl_compiles if driver == "pocl" else mesa_compiles
            assert all(compiles(from_source))
            assert not any(compiles(served))
        finally:
            root.remove()


@pytest.mark.gpu
def test_it_compiles_nothing_on_nvidia_from_a_familys_binary(user):
    user.use("nvidia")
    (device,) = (d for d in user.json("devices")["devices"] if d["fields"]["module"] == "nvidia")
    family, installation = device["family"], user.root / "installation"
    shutil.copytree(EXAMPLE, user.folder, dirs_exist_ok=True)
    shutil.copytree(EXAMPLE / "kernels", installation / "share/powers/kernels")
    (installation / "bin").mkdir()
    # A GPU host may have no CMake.
    user.clfarm("c-library", "library")
    sources = ["main.c", *user.folder.glob("library/*.c")]
    libraries = ("-l:libOpenCL.so.1", "-pthread", "-ldl")
    user.run("cc", "-O2", "-Ilibrary", *sources, *libraries, "-o", installation / "bin/powers")
    published = publish(user, "--family", family, device=family)
    assert [device["device"] for device in published["devices"]] == [family]
    user.clfarm(
        "install", "--lock", "clfarm.lock", "--all-devices", "--dest", installation / BINARIES
    )

    root = Root(user, installation)
    try:
        # The driver itself may not work in an isolation that the machine allows.
        isolation = next((one for one in root.isolations() if root.start().result == CUBES), None)
        from_source = root.start()
        root.add_binaries()
        if isolation:
            root.assert_it_has_no_python()
        first, later = root.start(LD_DEBUG="libs"), root.start()
        # A warning, so that pytest shows it for a test that passes.
        warnings.warn(f"the example ran in {isolation or 'no isolation'}", stacklevel=1)
        assert not re.search(
            r"(calling init|initialize program): .*python[^/]*$", first.stderr, re.M
        )
        assert (from_source.result, nvidia_compiles(from_source) > 0) == (CUBES, True), from_source
        for start in (first, later):
            assert (start.lookup, start.result) == (f"hit, from family {family}", CUBES)
            assert nvidia_compiles(start) == 0
        # That one entry holds the driver's own kernels.
        assert len(list(later.caches.glob("*/*/*"))) == 1
    finally:
        root.remove()
