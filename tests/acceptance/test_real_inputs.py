"""Other projects' kernels, through submit, install and load."""

import json
import shutil

import pytest

from benchmarks import inputs

pytestmark = [pytest.mark.real_inputs, pytest.mark.timeout(3600)]

LOAD = """
import json, pathlib, pyopencl as cl, clfarm
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
program = clfarm.build(context, pathlib.Path({path!r}).read_text(), {options!r})
print(json.dumps(sorted(kernel.function_name for kernel in program.all_kernels())))
"""
DRIVERS = ["pocl", pytest.param("nvidia", marks=pytest.mark.gpu)]


def assert_served(user, path, options, build):
    """As an application that passes the file's text would build it."""
    code = LOAD.format(path=str(path), options=options)
    loaded = json.loads(user.python(code, env={"CLFARM_REQUIRE_PREBUILT": "1"}).stdout)
    assert loaded == [kernel["name"] for kernel in build["kernels"]] != []


@pytest.mark.parametrize("driver", DRIVERS)
def test_darktable_builds_whole_and_an_edit_rebuilds_only_what_reaches_it(user, driver):
    folder = shutil.copytree(inputs.darktable(), user.folder / "kernels")
    options = json.dumps(inputs.DARKTABLE_OPTIONS)
    toml = f'[[program]]\nsource = "kernels/*.cl"\ninclude = "kernels"\noptions = {options}\n'
    user.use(driver).write({"clfarm.toml": toml})
    builds = {build["program"]: build for build in user.submit()}
    assert builds.keys() == {path.stem for path in folder.glob("*.cl")}
    user.clfarm("install")
    options = [*inputs.DARKTABLE_OPTIONS, f"-I{folder}"]
    assert_served(user, folder / "basic.cl", options, builds["basic"])

    with (folder / "noise_generator.h").open("a") as header:
        header.write("// edited\n")
    reaching = {p.stem for p in folder.glob("*.cl") if "noise_generator.h" in p.read_text()}
    reaching |= {
        path.stem
        for path in folder.glob("*.cl")
        if any(f'#include "{name}.cl"' in path.read_text() for name in reaching)
    }
    assert {build["program"] for build in user.submit() if not build["cached"]} == reaching != set()


@pytest.mark.parametrize("driver", DRIVERS)
def test_hashcat_builds_through_its_macro_includes_and_is_served(user, driver):
    path, options = inputs.hashcat()
    (build,) = user.use(driver).submit(path, f"--options={' '.join(options)}")
    user.clfarm("install", path, f"--options={' '.join(options)}")
    assert_served(user, path, options, build)


@pytest.mark.parametrize("driver", DRIVERS)
def test_silx_bitonic_sort_is_served(user, driver):
    path = inputs.silx() / "bitonic.cl"
    (build,) = user.use(driver).submit(path, "--local-size", "64")
    user.clfarm("install", path)
    assert build["finished"]
    assert_served(user, path, [], build)
