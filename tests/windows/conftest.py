import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import wine
from tests.support.compiled import C_LIBRARY
from tests.support.wine import ROOT, Windows, WindowsUser


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    wine.need()
    with Windows(tmp_path_factory.mktemp("windows")) as machine:
        yield machine


@pytest.fixture
def person(windows, tmp_path):
    """Someone on Windows who has no farm."""
    return WindowsUser(windows, tmp_path)


@pytest.fixture(scope="session")
def mingw(tmp_path_factory):
    """Compiles for Windows. Only OpenCL's headers are taken from this system."""
    wine.need()
    if not Path("/usr/include/CL/cl.h").exists():
        pytest.skip("needs the OpenCL headers")
    headers = tmp_path_factory.mktemp("mingw")
    (headers / "CL").symlink_to("/usr/include/CL")
    return lambda *words: subprocess.run([wine.COMPILER, f"-I{headers}", *words], check=True)


@pytest.fixture(scope="session")
def link(mingw, tmp_path_factory):
    """Makes an executable of a C file and the C library."""
    folder = tmp_path_factory.mktemp("linked")
    # MSVC has neither arrays of variable length nor GNU's extensions.
    strictly = ["-std=c99", "-pedantic", "-Wvla", "-Wall", "-Wextra", "-Werror", f"-I{C_LIBRARY}"]
    mingw(*strictly, "-r", *C_LIBRARY.glob("*.c"), "-o", folder / "clfarm.o")

    def executable(source, name):
        mingw(*strictly, source, folder / "clfarm.o", wine.LOADER, "-o", folder / name)
        return folder / name

    return executable


@pytest.fixture(scope="session")
def powers(link):
    """Installs examples/cmake in a folder, with no binaries yet, and returns its executable."""
    example = ROOT / "examples/cmake"
    built = link(example / "main.c", "powers.exe")

    def install(folder):
        (folder / "bin").mkdir(parents=True)
        shutil.copytree(example / "kernels", folder / "share/powers/kernels")
        return Path(shutil.copy(built, folder / "bin"))

    return install
