"""`clfarm c-library`, the CMakeLists.txt that it writes, and `clfarm env --layer`."""

import hashlib
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import clfarm
from clfarm.intercept import environment
from tests.support import drivers
from tests.support.compiled import needs_compiler
from tests.support.kernels import writes
from tests.support.release import publish
from tests.support.user import User

LIBRARY = Path(clfarm.__file__).with_name("c")
FILES = sorted(["CMakeLists.txt", *(path.name for path in LIBRARY.glob("*.[ch]"))])
RECORD = "clfarm-files.json"
AWKWARD = """it's "a" $HOME [exit 1] {`false`\\ *é"""

needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
needs_layer = pytest.mark.skipif(not environment.layer(), reason="the layer is not compiled")


@pytest.fixture
def author(tmp_path):
    """Someone with no farm."""
    return User(tmp_path / "author")


def state(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def write_as_an_earlier_clfarm(folder, files):
    record = json.loads((folder / RECORD).read_text())
    for name, text in files.items():
        (folder / name).write_bytes(text)
        record["sha256"][name] = hashlib.sha256(text).hexdigest()
    (folder / RECORD).write_text(json.dumps(record))


def test_a_second_run_changes_only_what_an_earlier_clfarm_wrote_differently(author):
    folder = author.folder / "third party/clfarm"
    assert author.json("c-library", folder)["written"] == FILES
    assert all((folder / name).read_bytes() == (LIBRARY / name).read_bytes() for name in FILES)
    (folder / "clfarm_mine.c").write_text("int mine;")
    cmake = folder / "CMakeLists.txt"
    cmake.write_bytes(cmake.read_bytes().replace(b"\n", b"\r\n"))
    before = state(folder)
    write_as_an_earlier_clfarm(folder, {"clfarm.h": b"old", "clfarm_gone.c": b"old"})
    done = author.json("c-library", folder)
    assert (done["written"], done["removed"]) == (["clfarm.h"], ["clfarm_gone.c"])
    after = state(folder)
    assert {path.name for path in after if after[path] != before[path]} == {"clfarm.h", RECORD}
    assert after[folder / "clfarm.h"][0] == before[folder / "clfarm.h"][0]
    assert "wrote 0 files" in author.clfarm("c-library", folder).stdout
    assert state(folder) == after


def test_a_file_that_the_user_wrote_or_edited_stops_it_and_nothing_changes(author):
    def refused(folder):
        before = state(author.folder)
        said = author.clfarm("c-library", folder, status=2).stderr
        assert state(author.folder) == before
        return said

    author.write({"CMakeLists.txt": "project(mine)"})
    assert "has CMakeLists.txt, which clfarm did not write" in refused(".")
    assert "is not a folder" in refused("CMakeLists.txt")
    author.clfarm("c-library", "lib")
    write_as_an_earlier_clfarm(author.folder / "lib", {"clfarm_gone.c": b"old"})
    author.write({"lib/clfarm.h": "edited", "lib/clfarm_gone.c": "edited"})
    assert "has clfarm.h, clfarm_gone.c, which" in refused("lib")
    write_as_an_earlier_clfarm(author.folder / "lib", {"../CMakeLists.txt": b"project(mine)"})
    assert "is not the list of files that clfarm wrote" in refused("lib")


def test_the_wheel_holds_the_library():
    if not (wheels := os.environ.get("CLFARM_TEST_WHEELS")):
        pytest.skip("it needs the wheels that .ci/wheels builds")
    with zipfile.ZipFile(next(Path(wheels).glob("clfarm*.whl"))) as wheel:
        assert {f"clfarm/c/{name}" for name in FILES} <= set(wheel.namelist())


class CMakeProject:
    """It only calls the function, so it leaves the library unbuilt."""

    def __init__(self, user, arguments):
        self.user, self.build_folder = user, user.folder / "my [build]"
        self.binaries = self.build_folder / "clfarm-binaries"
        shutil.copytree(LIBRARY, user.folder / "lib")
        program = f'#!/bin/sh\nexec "{sys.executable}" -m clfarm_cli "$@"\n'
        user.write({"my bin/clfarm": program})
        (user.folder / "my bin/clfarm").chmod(0o755)
        self.configure(arguments, user.folder / "my bin/clfarm")

    def configure(self, arguments, program, status=0):
        text = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\n"
        text += "add_subdirectory(lib EXCLUDE_FROM_ALL)\n"
        self.user.write({"CMakeLists.txt": f"{text}clfarm_add_binaries(kernels {arguments})\n"})
        return self.cmake("-B", self.build_folder, f"-DCLFARM_EXECUTABLE={program}", status=status)

    def build(self, status=0):
        return self.cmake("--build", self.build_folder, status=status)

    def cmake(self, *arguments, status=0):
        ran = self.user.run("cmake", *arguments, status=None)
        printed = " ".join((ran.stdout + ran.stderr).split())
        assert bool(ran.returncode) == bool(status), printed
        return printed

    def programs(self):
        return [path.stem for path in self.binaries.glob("*/*.bin")]


@needs_cmake
def test_the_folder_follows_a_header_and_keeps_neither_old_binaries_nor_a_users_file(user):
    toml = '[[program]]\nsource = "k.cl"\ninclude = ["../far away"]\n'
    source = writes("V", '#include "v.h"\n')
    user.use("oclgrind").write({"my kernels/k.cl": source, "my kernels/clfarm.toml": toml})
    user.write({"far away/v.h": "#define V 1601\n"})
    project = CMakeProject(user, 'PROJECT "my kernels/clfarm.toml" DEVICES oclgrind REQUIRED')
    assert "installed 1 binary" in project.build()
    (first,), before = project.programs(), state(project.binaries)
    assert "installed" not in project.build()
    assert state(project.binaries) == before
    user.write({"my kernels/v.h": "#define V 1602\n"})
    project.build()
    (second,) = project.programs()
    assert first != second
    user.write({"my kernels/v.h": "#define V undeclared_1603\n"})
    assert "undeclared_1603" in project.build(status=1)
    (project.binaries / "mine").write_text("mine")
    before = state(project.binaries)
    assert "has mine, which kernels did not write" in project.build(status=1)
    assert state(project.binaries) == before


@needs_cmake
def test_a_release_is_packaged_and_only_required_fails_without_it_or_without_clfarm(user, author):
    user.use("oclgrind").write({"k.cl": (source := writes(1604))})
    publish(user, "k.cl", to="../elsewhere")
    author.write({"clfarm.lock": (user.folder / "clfarm.lock").read_bytes()})
    arguments = 'LOCK clfarm.lock MIRROR "my mirror" DESTINATION share/k'
    project = CMakeProject(author, arguments)
    assert "kernels will be compiled at run time" in project.build()
    project.cmake("--install", project.build_folder, "--prefix", "empty")
    project.configure(f"{arguments} REQUIRED", author.folder / "my bin/clfarm")
    assert "kernels is REQUIRED" in project.build(status=1)

    (user.root / "elsewhere").rename(author.folder / "my mirror")
    project.build()
    project.cmake("--install", project.build_folder, "--prefix", "package")
    shipped = author.folder / "package/share/k"
    assert [path.stem for path in shipped.glob("*/*.bin")] == project.programs() != []
    assert not list(shipped.glob(".*"))

    author.write({"k.cl": source, "clfarm.toml": '[[program]]\nsource = "k.cl"\n'})
    assert "publish again" not in project.build()
    author.write({"k.cl": writes(1606)})
    assert "run clfarm publish again" in project.build()
    assert "DESTINATION needs a value" in project.configure("LOCK x DESTINATION", "OFF", status=1)

    assert "requires it" in project.configure(f"{arguments} REQUIRED", "OFF", status=1)
    assert "clfarm is turned off, so kernels will be" in project.configure(arguments, "OFF")
    project.build()


@needs_cmake
@needs_compiler
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_cxx_project_links_it_into_a_shared_library_and_keeps_its_own_flags(author):
    author.clfarm("c-library", "clfarm [1]")
    text = """cmake_minimum_required(VERSION 3.18)
project(p CXX)
add_subdirectory("clfarm [1]")
add_library(mine SHARED mine.cpp)
target_link_libraries(mine PRIVATE clfarm::clfarm -Wl,--no-undefined)
"""
    code = '#include "clfarm.h"\ncl_program f() { return clfarm_build(0, 0, "", 0, 0, 0); }\n'
    author.write({"CMakeLists.txt": text, "mine.cpp": code})
    author.run("cmake", "-B", "build", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", env={"CC": "false"})
    entries = json.loads((author.folder / "build/compile_commands.json").read_text())
    commands = {Path(entry["file"]).name: entry["command"] for entry in entries}
    mine = commands.pop("mine.cpp")
    assert ("CL_TARGET" in mine, " -O" in mine) == (False, False)
    assert sorted(commands) == [name for name in FILES if name.endswith(".c")]
    assert all(" -O2" in command for command in commands.values())
    # Not optimising takes half as long.
    author.run("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=None")
    author.run("cmake", "--build", "build", "-j2")


# The commands of Environment Modules and Lmod, as they act when a module is loaded.
MODULE_COMMANDS = """
proc others {name value} {
  if {![info exists ::env($name)]} {return {}}
  lsearch -all -inline -not -exact [split $::env($name) :] $value
}
proc prepend-path {name value} {set ::env($name) [join [list $value {*}[others $name $value]] :]}
proc append-path {name value} {set ::env($name) [join [list {*}[others $name $value] $value] :]}
proc setenv {name value} {set ::env($name) $value}
source lines; source lines; puts [exec env]
"""
SOURCING_TWICE = {
    "dash": ("dash", "-euc", ". ./lines; . ./lines; env"),
    "bash": ("bash", "-euc", ". ./lines; . ./lines; env"),
    "module": ("tclsh", "load.tcl"),
    "powershell": ("pwsh", "-NoProfile", "-c", "Get-Content lines, lines | Invoke-Expression; env"),
}


@needs_layer
@pytest.mark.parametrize("shell", SOURCING_TWICE)
def test_the_layers_lines_add_once_to_what_the_machine_that_reads_them_has(author, shell):
    if not shutil.which(SOURCING_TWICE[shell][0]):
        pytest.skip(f"needs {SOURCING_TWICE[shell][0]}")
    # A loader that reads no variable, so that the lines also put another one before it.
    author.write({"old/libOpenCL.so.1": "", "load.tcl": MODULE_COMMANDS})
    here = {"LD_LIBRARY_PATH": str(author.folder / "old"), "CLFARM_PATH": "/only/here"}
    flags = ("--dest", AWKWARD, "--shell", "sh" if shell in ("dash", "bash") else shell)
    author.write({"lines": author.clfarm("env", "--layer", *flags, env=here).stdout})
    assert not (author.home / "farm").exists()

    def added(**given):
        env = {"LC_ALL": "C.UTF-8", "LD_LIBRARY_PATH": "/lib", **given}
        lines = author.run(*SOURCING_TWICE[shell], env=env).stdout.splitlines()
        after, before = dict(line.partition("=")[::2] for line in lines), author.environment(**env)
        ours = (name for name in after if name.startswith(("OCL", "OPENCL", "CLFARM", "LD", "PY")))
        return {name: after[name] for name in ours if after[name] != before.get(name)}

    layer, folder = str(environment.layer()), str(author.folder / AWKWARD)
    (front,) = (author.home / "loaders").iterdir()
    assert added(OCL_ICD_FILENAMES="nv.so", OPENCL_LAYERS="x.so", CLFARM_PATH="/site") == {
        "OPENCL_LAYERS": f"{layer}:x.so",
        "OCL_ICD_FILENAMES": f"nv.so:{layer}",
        "CLFARM_PATH": f"{folder}:/site",
        "LD_LIBRARY_PATH": f"{front}:/lib",
        "OCL_ICD_PLATFORM_SORT": "none",
    }
    assert added(OCL_ICD_VENDORS="/one.icd", OCL_ICD_PLATFORM_SORT="devices") == {
        "OPENCL_LAYERS": layer,
        "CLFARM_PATH": folder,
        "LD_LIBRARY_PATH": f"{front}:/lib",
    }


@needs_layer
def test_the_layers_json_has_whole_values_and_bad_input_has_a_remedy(author):
    layer = str(environment.layer())
    assert author.json("env", "--layer", env={"OCL_ICD_FILENAMES": "nv.so"}) == {
        "OPENCL_LAYERS": layer,
        "OCL_ICD_FILENAMES": f"nv.so:{layer}",
        "CLFARM_PATH": str(author.home / "binaries"),
    }
    assert "a colon" in author.clfarm("env", "--layer", "--dest", "a:b", status=2).stderr
    assert "add --layer" in author.clfarm("env", "--shell", "module", status=2).stderr
    absent = {"CLFARM_LAYER": "absent.so"}
    assert "is not a file" in author.clfarm("env", "--layer", env=absent, status=2).stderr
    assert not author.home.exists()


UNMODIFIED = """
#include <CL/cl.h>
int main(int argc, char **argv) {
    cl_platform_id platform; cl_device_id device; cl_uint count = 0;
    clGetPlatformIDs(1, &platform, &count);
    if (count != 1 || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0)) return 2;
    cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
    cl_program program = clCreateProgramWithSource(context, 1, (const char **)argv + 1, 0, 0);
    return clBuildProgram(program, 1, &device, "", 0, 0) != CL_SUCCESS;
}
"""


@needs_layer
@needs_compiler
def test_a_profile_that_is_read_twice_serves_a_build_once_under_each_loader(user):
    source = writes(1605)
    user.use("oclgrind").write({"k.cl": source, "app.c": UNMODIFIED})
    user.run("cc", "app.c", "-lOpenCL", "-o", "app")
    user.submit("k.cl")
    user.write({"profile": user.clfarm("env", "--layer", "--dest", AWKWARD).stdout})
    with_profile = ("sh", "-c", '. ./profile; . ./profile; exec "$@"', "sh")
    user.run(
        *with_profile, sys.executable, "-m", "clfarm_cli", "install", "k.cl", "--dest", AWKWARD
    )
    loaders = [{}]
    if intel := drivers.library("intel"):
        # Khronos's loader, and then as the CUDA toolkit has it: with no layers, and with the
        # driver named in OCL_ICD_FILENAMES.
        code = Path(intel).with_name("libOpenCL.so.1").read_bytes()
        user.write({"cuda/libOpenCL.so.1": code.replace(b"OPENCL_LAYER", b"IGNORE_LAYER")})
        named = {"OCL_ICD_FILENAMES": drivers.library("oclgrind"), "OCL_ICD_VENDORS": "cuda"}
        loaders.append({"LD_LIBRARY_PATH": str(Path(intel).parent)})
        loaders.append({"LD_LIBRARY_PATH": f"cuda:{Path(intel).parent}", **named})
    for loader in loaders:
        ran = user.run(*with_profile, "./app", source, env={"CLFARM_LOG": "1", **loader})
        assert ran.stderr == "clfarm: hit k on Oclgrind Simulator\n", loader
