"""The layer, compiled with AddressSanitizer, under a C application and real drivers."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyopencl
import pytest

from clfarm.intercept.layer.compile import LIBRARY
from clfarm.programs.sizes import Sizes
from tests.layer.machine import Machine
from tests.support.compiled import needs_compiler
from tests.support.replay import POCL_COMPILES

HERE = Path(__file__).parent
TWO_DEVICES = {"POCL_DEVICES": "basic pthread"}

pytestmark = needs_compiler


@pytest.fixture(scope="module")
def built(tmp_path_factory, compiled):
    folder = tmp_path_factory.mktemp("built")
    shutil.copy(compiled.sanitized_layer(), folder / "layer.so")
    shutil.copy(compiled.layer_application(), folder / "application")
    return folder


@pytest.fixture(scope="module")
def application(built):
    return built / "application"


def sanitized(root, built, driver="pocl"):
    # The drivers leak; `test_the_layer_frees_all_that_it_allocates` looks for our own leaks.
    options = "detect_leaks=0:use_sigaltstack=0"
    return Machine(root, driver, CLFARM_LAYER=str(built / "layer.so"), ASAN_OPTIONS=options)


def installed(root, built, driver):
    """A machine that has the application's program for V=1 and V=2, and its failing probe."""
    machine = sanitized(root, built, driver)
    scenes = ["rebuilds", "probe", "arguments", "linked"]
    assert machine.record(built / "application", *scenes).status == 0
    [third] = [one for one in machine.recorded() if one.snapshot.program.options == ("-DV=3",)]
    next(machine.recording.glob(f"programs/*{third.snapshot.id[:12]}.json")).unlink()
    machine.prebuild()
    return machine


@pytest.fixture(scope="module")
def pocl(tmp_path_factory, built):
    return installed(tmp_path_factory.mktemp("pocl"), built, "pocl")


@pytest.fixture(scope="module")
def rusticl(tmp_path_factory, built):
    return installed(tmp_path_factory.mktemp("rusticl"), built, "rusticl")


def test_the_layers_declarations_agree_with_the_opencl_headers(tmp_path):
    header = "".join((LIBRARY.parent / n).read_text() for n in ("opencl.h", "self_test_calls.h"))
    checks = [f"NUMBER({name})" for name in re.findall(r"(?m)^ +([A-Z_0-9]+) = ", header)]
    assert len(checks) > 25
    (tmp_path / "checks.h").write_text("\n".join(checks))
    folders = "-iquote", LIBRARY.parent, "-iquote", tmp_path
    subprocess.run(["cc", "-fsyntax-only", *folders, HERE / "abi.c"], check=True)


@pytest.mark.parametrize(
    ("driver", "scene", "origins"),
    [
        ("pocl", "queries", ["binary"]),
        ("pocl", "lifetimes", ["binary"]),
        ("pocl", "arguments", ["binary"]),
        ("pocl", "clone", ["binary"]),
        ("pocl", "rebuilds", ["binary", "binary", "source", "binary"]),
        ("pocl", "own_binary", ["binary"]),
        ("pocl", "linked", ["binary"]),
        ("pocl", "sub_device", ["binary"]),
        ("rusticl", "linked", ["binary"]),
        ("rusticl", "queries", ["binary"]),
        ("rusticl", "arguments", ["binary"]),
        ("rusticl", "lifetimes", ["binary"]),
        ("rusticl", "rebuilds", ["binary", "binary", "source", "binary"]),
    ],
)
def test_a_served_application_sees_no_difference(request, application, driver, scene, origins):
    machine = request.getfixturevalue(driver)
    bare = machine.bare(application, scene)
    for served in (machine.run(application, scene), machine.alone(application, scene)):
        assert (bare.status, served.status) == (0, 0), served.stderr
        assert served.origins == origins
        assert served.seen == bare.seen


@pytest.mark.parametrize("cache", ["1", "0"])
def test_a_copy_of_a_copy_compiles_nothing_and_outlives_the_others(pocl, application, cache):
    variables = {"POCL_KERNEL_CACHE": cache, "POCL_DEBUG": "llvm", "CLFARM_REQUIRE_PREBUILT": "1"}
    ran = pocl.run(application, "own_binary", **variables)
    assert (ran.status, ran.origins) == (0, ["binary"]), ran.stderr
    assert POCL_COMPILES not in ran.stderr


def test_a_copy_of_an_object_is_linked_as_the_object_and_the_link_builds_again(pocl, application):
    ran = pocl.run(application, "relinked", CLFARM_REQUIRE_PREBUILT="1")
    assert (ran.status, ran.counts) == (0, (2, 0)), ran.stderr
    assert ran.seen == pocl.bare(application, "relinked").seen


def test_threads_are_served_at_once(pocl, application):
    ran = pocl.run(application, "threads")
    assert (ran.status, ran.counts, ran.origins) == (0, (20, 0), ["binary"] * 20)
    assert pocl.alone(application, "threads").origins == ["binary"] * 20


def test_several_devices_are_served_all_or_none(pocl, application):
    bare = pocl.bare(application, "all_devices", "one_device", **TWO_DEVICES)
    partly = pocl.run(application, "all_devices", **TWO_DEVICES)
    assert partly.origins == ["source", "source"]
    assert "the build is for several devices, and some of them have no binary" in partly.reasons
    assert pocl.alone(application, "all_devices", **TWO_DEVICES).origins == partly.origins
    pocl.prebuild(POCL_DEVICES="basic")
    served = pocl.run(application, "all_devices", "one_device", **TWO_DEVICES)
    assert served.origins == ["binary", "binary", "binary", "source"]
    assert served.reasons == ["the application built this program before, for other devices"]
    assert served.seen == bare.seen
    alone = pocl.alone(application, "all_devices", "one_device", **TWO_DEVICES)
    assert alone.stdout == served.stdout


def test_a_link_that_is_not_installed_joins_the_objects_that_are(built, application, tmp_path):
    machine = sanitized(tmp_path, built)
    machine.record(application, "linked")
    [link] = [one for one in machine.recorded() if one.snapshot.program.call.kind == "link"]
    next(machine.recording.glob(f"programs/*{link.snapshot.id[:12]}.json")).unlink()
    machine.prebuild()
    ran = machine.run(application, "linked")
    assert (ran.status, ran.counts, ran.origins) == (0, (1, 1), ["binary"])
    assert machine.alone(application, "linked").stdout == ran.stdout


def test_a_copy_of_a_program_has_its_launches_recorded_as_the_originals(
    built, application, tmp_path
):
    machine = sanitized(tmp_path, built)
    assert machine.record(application, "own_binary").stats["passed_through"] == []
    [program] = machine.recorded()
    assert program.uses[0].sizes.of("k") == ((4, 1, 1),)


def test_a_recorded_failure_fails_again_and_is_no_miss(pocl, application):
    ran = pocl.run(application, "probe", CLFARM_REQUIRE_PREBUILT="1")
    assert (ran.status, ran.counts, ran.stats["expected_failures"]) == (0, (0, 0), 1)
    assert ran.seen == pocl.bare(application, "probe").seen
    assert pocl.alone(application, "probe", CLFARM_REQUIRE_PREBUILT="1").seen == ran.seen


def test_a_required_miss_fails_the_build_and_the_run(tmp_path, built, application):
    ran = sanitized(tmp_path, built).run(application, "probe", CLFARM_REQUIRE_PREBUILT="1")
    assert [line.rpartition(" = ")[2] for line in ran.seen] == ["-11", "0", "1"]
    assert ran.status == 1
    assert "CLFARM_REQUIRE_PREBUILT is set, and 1 lookup missed" in ran.stderr
    alone = sanitized(tmp_path, built).alone(application, "probe", CLFARM_REQUIRE_PREBUILT="1")
    assert (alone.seen, "is not prebuilt for" in alone.stderr) == (ran.seen, True)


def test_launches_are_recorded_with_their_offset_and_the_size_that_the_driver_chose(
    pocl, application, tmp_path
):
    cache = tmp_path / "cache"
    pocl.record(
        application, "shapes", into=tmp_path, POCL_CACHE_DIR=str(cache), CLFARM_HOME="/none"
    )
    [chosen] = [int(path.name.split("-")[0]) for path in cache.glob("*/*/k/*-goffs0*")]
    [program] = pocl.recorded(tmp_path)
    sizes = tuple(sorted({(2, 1, 1), (chosen, 1, 1)}))
    assert program.uses[0].sizes == Sizes(kernels={"k": sizes}, offset=("k",))


def test_the_application_works_on_when_clfarm_run_dies(pocl, application, tmp_path):
    ran = pocl.run(application, "orphan", TMPDIR=str(tmp_path))
    assert ran.origins == ["binary", "source"]


def test_a_driver_variable_that_the_application_has_makes_a_miss(pocl, application):
    ran = pocl.run("env", "POCL_EXTRA_BUILD_FLAGS=-w", application, "queries")
    assert ran.origins == ["source"]
    assert ran.reasons == ["POCL_EXTRA_BUILD_FLAGS=-w, built without it"]


def test_the_layer_frees_all_that_it_allocates(pocl, application):
    scenes = ["lifetimes", "rebuilds", "shapes", "probe", "linked", "own_binary"]
    options = "detect_leaks=1:use_sigaltstack=0:exitcode=0"
    ran = pocl.record(application, *scenes, into=pocl.root / "again", ASAN_OPTIONS=options)
    assert ran.stats["hits"] == 8
    allocators = re.findall(r"(?m)^ +#1 .*", ran.stderr)
    assert [line for line in allocators if "layer" in line] == []


def loader_folder(root, data):
    root.mkdir()
    (root / "libOpenCL.so.1").write_bytes(data)
    return str(root)


def wheel_loader():
    found = next(Path(pyopencl.__file__).parent.glob(".libs/libOpenCL*"), None)
    return found.read_bytes() if found else pytest.skip("PyOpenCL is not from a wheel")


def test_the_layer_loads_under_the_loader_of_pyopencls_wheel(pocl, application, tmp_path):
    folder = loader_folder(tmp_path / "wheel", wheel_loader())
    ran = pocl.run(application, "queries", LD_LIBRARY_PATH=folder, LD_DEBUG="libs")
    assert f"calling init: {folder}/libOpenCL.so.1" in ran.stderr
    assert ran.origins == ["binary"]


@pytest.fixture
def layerless_loader(tmp_path):
    """Like ocl-icd before 2.3, it reads neither variable that could bring the layer in."""
    data = wheel_loader().replace(b"OPENCL_LAYERS", b"IGNORE_LAYERS")
    return loader_folder(tmp_path / "old", data.replace(b"ICD_FILENAMES", b"ICD_UNHEARDOF"))


def test_a_loader_that_ignores_layers_gets_another_in_front(pocl, application, layerless_loader):
    assert pocl.run(application, "queries", LD_LIBRARY_PATH=layerless_loader).origins == ["binary"]


def test_a_loader_that_cannot_be_replaced_is_reported(pocl, application, layerless_loader):
    fixed = Path(layerless_loader, "application")
    link = ["-lOpenCL", "-pthread", f"-Wl,--disable-new-dtags,-rpath,{layerless_loader}"]
    subprocess.run(["cc", HERE / "application.c", *link, "-o", fixed], check=True)
    ran = pocl.run(fixed, "queries", flags=())
    assert (ran.status, ran.origins) == (0, ["source"])
    assert "nothing was served" in ran.stderr


def test_without_the_layer_the_run_says_so(pocl, application):
    ran = pocl.run(application, "queries", flags=(), CLFARM_LAYER=sys.prefix + "/absent.so")
    assert (ran.status, ran.origins) == (0, ["source"])
    assert "install clfarm again where there is a C compiler" in ran.stderr
