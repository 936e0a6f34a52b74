"""The layer as a driver, under Khronos's loader as Intel ships it, with and without its layers."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyopencl
import pytest

from tests.layer.machine import RUN, Machine
from tests.support import drivers
from tests.support.compiled import needs_compiler

HERE = Path(__file__).parent
NAME = "libOpenCL.so.1"
CUDA_LOADER = Path("/usr/local/cuda/targets/x86_64-linux/lib", NAME)

pytestmark = needs_compiler


@pytest.fixture(scope="module")
def built(tmp_path_factory, compiled):
    folder = tmp_path_factory.mktemp("built")
    shutil.copy(compiled.layer(), folder / "layer.so")
    shutil.copy(compiled.sanitized_layer(), folder / "sanitized.so")
    shutil.copy(compiled.layer_application(), folder / "application")
    for name, flags in {
        "every_platform": ["-Wno-deprecated-declarations", "-ldl"],
        "old_driver": ["-shared", "-fPIC", "-Wl,-z,relro"],
    }.items():
        subprocess.run(["cc", HERE / f"{name}.c", *flags, "-o", folder / name], check=True)
    return folder


@pytest.fixture(scope="module")
def loaders(tmp_path_factory):
    drivers.need("intel")
    intel = Path(drivers.library("intel")).parent
    folder = tmp_path_factory.mktemp("loaders")
    for needed in ("libsvml.so", "libirng.so", "libimf.so", "libintlc.so.5"):
        (folder / needed).symlink_to(intel / needed)
    code = (intel / NAME).read_bytes()
    (folder / "layers").write_bytes(code)
    (folder / "no layers").write_bytes(code.replace(b"OPENCL_LAYER", b"IGNORE_LAYER"))
    # By this name an application that is linked to a loader gets the one without layers.
    (folder / NAME).symlink_to("no layers")
    system = subprocess.check_output(["cc", f"-print-file-name={NAME}"], text=True).strip()
    (folder / "system").symlink_to(system)
    wheel = next(Path(pyopencl.__file__).parent.glob(".libs/libOpenCL*"), system)
    (folder / "wheel").symlink_to(wheel)
    return folder


def machine_with(root, built, loaders, *names):
    for name in names:
        drivers.need(name)
    variables = drivers.variables(root, *names)
    return Machine(
        root, CLFARM_LAYER=str(built / "layer.so"), LD_LIBRARY_PATH=str(loaders), **variables
    )


def less_logs(ran):
    """Intel's runtime logs its progress, and a served program's log has only warnings."""
    return re.sub(r"(?ms)^log .*?^(?=status)", "", "\n".join(ran.seen))


# Intel's runtime forgets a released program whose kernel lives on, which `lifetimes` asks about.
@pytest.mark.parametrize(
    ("driver", "scene"), [("pocl", "lifetimes"), ("mesa", "lifetimes"), ("intel", "own_binary")]
)
def test_a_served_application_sees_no_difference(tmp_path, built, loaders, driver, scene):
    machine = machine_with(tmp_path, built, loaders, driver)
    command = [built / "application", "queries", scene, "threads"]
    options = "detect_leaks=0:use_sigaltstack=0"
    sanitized = {"CLFARM_LAYER": str(built / "sanitized.so"), "ASAN_OPTIONS": options}
    bare = machine.bare(*command[:-1], **sanitized)
    assert machine.record(*command[:2], **sanitized).counts == (0, 1)
    machine.prebuild()
    served = machine.run(*command, **sanitized)
    assert (bare.status, served.status) == (0, 0), served.stderr
    assert (served.counts, served.origins) == ((22, 0), ["binary"] * 22)
    assert less_logs(served) == less_logs(bare) + "\nvalue 1" * 20


@pytest.fixture(scope="module")
def two_drivers(tmp_path_factory, built, loaders):
    """A machine with PoCL and Rusticl, and the program of every_platform.c installed for both."""
    root = tmp_path_factory.mktemp("two")
    machine = machine_with(root, built, loaders, "pocl", "mesa")
    assert machine.record(built / "every_platform", "build", NAME).counts == (0, 2)
    for driver in ("pocl", "mesa"):
        machine.prebuild(**drivers.variables(root, driver))
    return machine


@pytest.mark.parametrize(
    "names",
    [
        ["no layers"],
        ["layers"],
        ["wheel", "system"],
        ["system", "no layers"],
        ["no layers", "wheel"],
    ],
    ids=" then ".join,
)
def test_each_build_on_each_driver_is_served_once(two_drivers, built, loaders, names):
    ran = two_drivers.run(built / "every_platform", "build", *(loaders / name for name in names))
    builds = 2 * len(names)
    assert (ran.status, ran.counts, ran.origins) == (0, (builds, 0), ["binary"] * builds)
    assert ran.seen.count("value 7") == builds


def test_a_miss_is_seen_once_when_the_loader_has_layers_too(tmp_path, built, loaders):
    machine = machine_with(tmp_path, built, loaders, "mesa")
    ran = machine.run(built / "every_platform", "build", loaders / "layers")
    assert (ran.counts, ran.origins) == ((0, 1), ["source"])


def test_a_loader_that_takes_the_proxy_driver_is_not_replaced(two_drivers, loaders):
    assert two_drivers.run("printenv", "LD_LIBRARY_PATH").stdout == f"{loaders}\n"


def test_a_run_inside_a_run_serves_once(two_drivers, built, tmp_path):
    other = shutil.copy(built / "layer.so", tmp_path)
    inner = ["env", f"CLFARM_LAYER={other}", *RUN, "--json", "--"]
    ran = two_drivers.run(*inner, built / "every_platform", "build", NAME, flags=())
    assert (ran.status, ran.counts, ran.origins) == (0, (2, 0), ["binary"] * 2)


@pytest.mark.parametrize(
    ("vendors", "filenames"),
    [
        (None, None),
        ("{folder}", None),
        ("{folder}", "{mesa}"),
        ("{folder}", "{oclgrind}:absent.so:{pocl}"),
        ("{folder}/pocl.icd", None),
        ("pocl.icd", None),
        ("{pocl}", None),
        ("{folder}/absent", "{pocl}:{mesa}"),
    ],
)
def test_the_platforms_and_their_order_stay_the_same(tmp_path, built, loaders, vendors, filenames):
    machine = machine_with(tmp_path, built, loaders, "pocl", "mesa", "oclgrind")
    places = {name: drivers.library(name) for name in ("pocl", "mesa", "oclgrind")}
    places["folder"] = machine.environ.pop("OCL_ICD_VENDORS")
    given = {"OCL_ICD_VENDORS": vendors, "OCL_ICD_FILENAMES": filenames}
    machine.environ |= {name: text.format(**places) for name, text in given.items() if text}
    each = 'for loader; do "$0" list "$loader" || exit; done'
    names = ("no layers", "layers", "system", "wheel")
    command = ["sh", "-c", each, built / "every_platform", *(loaders / name for name in names)]
    bare, wrapped = machine.bare(*command), machine.run(*command)
    assert "platform Portable Computing Language" in bare.seen
    assert (wrapped.status, wrapped.stdout) == (0, bare.stdout)


def test_a_driver_that_the_application_names_for_itself_is_served(two_drivers, built, tmp_path):
    own = f"OCL_ICD_VENDORS={two_drivers.environ['OCL_ICD_VENDORS']}"
    command = ["env", own, built / "every_platform", "build", NAME]
    assert two_drivers.run(*command, OCL_ICD_VENDORS=str(tmp_path)).origins == ["binary"] * 2


def test_pyopencl_finds_an_icd_file_that_the_application_names(two_drivers):
    code = (
        "import os; os.environ['OCL_ICD_VENDORS'] += '/pocl.icd'\n"
        "import pyopencl; print(*(one.name for one in pyopencl.get_platforms()))"
    )
    assert two_drivers.run(sys.executable, "-c", code).stdout == "Portable Computing Language\n"


def test_clfarm_finds_the_same_drivers_and_fingerprints_under_a_run(two_drivers):
    code = (
        "import os; from clfarm.devices import discovery, icd\n"
        "print(icd.icd_files(os.environ), discovery.discover(os.environ))"
    )
    bare = two_drivers.bare(sys.executable, "-c", code)
    assert bare.stdout.count("Fingerprint(") == 2
    assert two_drivers.run(sys.executable, "-c", code).stdout == bare.stdout


def test_a_short_read_only_table_that_its_driver_calls_is_patched_safely(tmp_path, built, loaders):
    machine = machine_with(tmp_path, built, loaders)
    machine.environ["OCL_ICD_FILENAMES"] = str(built / "old_driver")
    ran = machine.run(built / "every_platform", "build", NAME)
    assert (ran.status, ran.counts) == (0, (0, 1))
    assert {"writable 0", "what follows the table is intact 1"} < set(ran.seen)
    assert ran.stdout == machine.bare(built / "every_platform", "build", NAME).stdout


@pytest.mark.gpu
@pytest.mark.skipif(not CUDA_LOADER.exists(), reason="needs the CUDA toolkit")
@pytest.mark.parametrize("named_by", ["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"])
def test_nvidia_is_served_under_the_cuda_toolkits_loader(tmp_path, built, named_by):
    variables = drivers.variables(tmp_path, "nvidia")
    # This loader puts no slash between the folder and a file's name.
    variables["OCL_ICD_VENDORS"] += "/"
    if named_by == "OCL_ICD_FILENAMES":
        variables = drivers.variables(tmp_path) | {named_by: drivers.library("nvidia")}
    machine = Machine(tmp_path, CLFARM_LAYER=str(built / "layer.so"), **variables)
    command = [built / "every_platform", "build", CUDA_LOADER]
    bare = machine.bare(*command)
    assert bare.seen == ["status 0", "platform NVIDIA CUDA", "value 7"]
    assert machine.record(*command).counts == (0, 1)
    machine.prebuild()
    served = machine.run(*command)
    assert (served.counts, served.origins, served.seen) == ((1, 0), ["binary"], bare.seen)
