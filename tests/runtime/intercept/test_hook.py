"""PyOpenCL applications, under `clfarm run` and after `clfarm.enable()`."""

import os
import subprocess
import sys
from pathlib import Path

import pyopencl
import pytest

from clfarm.binaries.binary import Binary
from clfarm.binaries.folder import Folder
from clfarm.intercept.environment import layer
from clfarm.programs.sizes import Sizes
from tests.layer.machine import Machine

PRELUDE = '''
import numpy as np, pyopencl as cl
from pyopencl import enqueue_nd_range_kernel

SOURCE = """#include <pyopencl-complex.h>
#ifndef PREBUILT
#define PREBUILT 0
#endif
KERNEL void k(global int *out) { out[0] = V; out[1] = PREBUILT; }""".replace("KERNEL", "kernel")
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)

def launch(program, local=(4,), offset=None):
    out = np.zeros(2, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, out.nbytes)
    kernel = cl.Kernel(program, "k")
    if offset:
        kernel.set_args(buffer)
        enqueue_nd_range_kernel(queue, kernel, (8,), local, global_work_offset=offset)
    else:
        kernel(queue, (8,), local, buffer)
    cl.enqueue_copy(queue, out, buffer)
    print(f"value {out[0]}\\nfrom {'binary' if out[1] else 'source'}")
'''
ONE = "launch(cl.Program(context, SOURCE).build('-D V=1'))"
PROBE = """
try:
    cl.Program(context, SOURCE).build('-D V=undeclared')
except cl.RuntimeError as error:
    print('undeclared identifier' in str(error))
"""


def python(code, *flags, interpreter=sys.executable):
    return [interpreter, *flags, "-c", PRELUDE + code]


def installed(root, driver):
    machine = Machine(root, driver)
    ran = machine.record(*python(ONE + PROBE))
    assert (ran.status, ran.counts, ran.stats["recorded"]) == (0, (0, 2), 2), ran.stderr
    machine.prebuild()
    return machine


@pytest.fixture(scope="module")
def pocl(tmp_path_factory):
    return installed(tmp_path_factory.mktemp("pocl"), "pocl")


@pytest.fixture(scope="module")
def rusticl(tmp_path_factory):
    return installed(tmp_path_factory.mktemp("rusticl"), "rusticl")


@pytest.fixture(scope="module")
def foreign_python(tmp_path_factory):
    """A virtual environment with PyOpenCL at another path, and without clfarm."""
    root = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
    [packages] = root.glob("lib/*/site-packages")
    wanted = ("pyopencl", "pytools", "numpy", "platformdirs", "typing_extensions", "siphash24")
    for path in Path(pyopencl.__file__).parents[1].iterdir():
        if path.name.startswith(wanted):
            (packages / path.name).symlink_to(path)
    return root / "bin" / "python"


@pytest.mark.parametrize("driver", ["pocl", "rusticl"])
def test_another_virtual_environment_is_served_once_and_its_probe_fails(
    request, driver, foreign_python
):
    code = f"{ONE}{PROBE}import importlib.util; print(importlib.util.find_spec('clfarm'))"
    ran = request.getfixturevalue(driver).run(
        *python(code, interpreter=foreign_python), CLFARM_REQUIRE_PREBUILT="1", PYTHONPATH=""
    )
    assert ran.stdout.splitlines() == ["value 1", "from binary", "True", "None"], ran.stderr
    assert (ran.status, ran.counts, ran.stats["expected_failures"]) == (0, (1, 0), 1)
    assert [lookup["kind"] for lookup in ran.stats["lookups"]] == [None, "expected-failure"]
    assert ran.stats["seconds_saved"] == 1.5


def test_a_recording_holds_no_path_of_this_machine(pocl):
    files = [path for path in pocl.recording.rglob("*") if path.is_file()]
    assert any(path.name.startswith("pyopencl-complex-") for path in files)
    for path in files:
        assert sys.prefix not in path.read_text()
        assert str(pocl.root) not in path.read_text()


@pytest.mark.skipif(layer() is None, reason="the layer is not built")
def test_the_layer_serves_a_python_that_skips_the_hook(rusticl):
    # PyOpenCL then adds its random constant before the layer sees the source.
    ran = rusticl.run(*python(ONE, "-I"), XDG_CACHE_HOME=str(rusticl.root / "other"))
    assert (ran.origins, ran.counts) == (["binary"], (1, 0))


def test_a_served_program_answers_queries_and_builds_again(pocl):
    code = """
program = cl.Program(context, SOURCE).build(['-D', 'V=1'])
print(program.source == SOURCE, program.kernel_names, program.context == context)
print(program.get_build_info(context.devices[0], cl.program_build_info.OPTIONS)[:6])
launch(program)
launch(program.build('-D V=2'))
launch(program.build('-D V=1'))
"""
    ran = pocl.run(*python(code))
    assert ran.origins == ["binary", "source", "binary"], ran.stderr
    assert ran.seen == ["True k True", "-D V=1", "value 1", "value 2", "value 1"]
    assert ran.reasons == ["V=2, built for 1"]


def test_arguments_that_were_asked_for_are_described(pocl, tmp_path):
    code = """
import clfarm
options = '-cl-kernel-arg-info -D V=1'
for program in cl.Program(context, SOURCE).build(options), clfarm.build(context, SOURCE, options):
    print(program.k.get_arg_info(0, cl.kernel_arg_info.NAME))
"""
    pocl.record(*python(code), into=tmp_path)
    pocl.prebuild(tmp_path)
    ran = pocl.run(*python(code))
    assert (ran.counts, ran.stdout) == ((2, 0), "out\nout\n")


def test_a_kernels_attributes_are_those_of_its_source_build(tmp_path):
    code = """
import clfarm
text = SOURCE.replace("kernel", "kernel __attribute__((work_group_size_hint(2, 1, 1)))")
for program in cl.Program(context, text).build('-D V=1'), clfarm.build(context, text, '-D V=1'):
    print(program.k.attributes, program.k.get_info(cl.kernel_info.ATTRIBUTES))
"""
    machine = Machine(tmp_path)
    source = machine.record(*python(code))
    machine.prebuild()
    served = machine.run(*python(code))
    assert source.stdout.count("work_group_size_hint") == 4
    assert (served.counts, served.stdout) == ((2, 0), source.stdout)


def test_a_program_whose_attributes_were_read_before_its_build_is_served(pocl):
    code = """
program = cl.Program(context, SOURCE)
known = {program: len(program.devices)}
launch(program.build('-D V=1'))
print(known[program])
"""
    ran = pocl.run(*python(code))
    assert (ran.origins, ran.seen) == (["binary"], ["value 1", "1"]), ran.stderr


def test_a_compile_with_a_header_and_a_link_with_a_library_are_served(tmp_path):
    code = """
header = cl.Program(context, "int twice(int);\\n#define V twice(4)")
main = cl.Program(context, '#include "own.h"\\n' + SOURCE.partition(">")[2])
main.compile(headers=zip(["own.h"], [header]))
part = cl.Program(context, "int twice(int x) { return 2 * x; }").compile()
library = cl.link_program(context, [part], ["-create-library"])
launch(cl.link_program(context, [main, library]).build())
"""
    machine = Machine(tmp_path)
    assert machine.record(*python(code)).seen == ["value 8"]
    machine.prebuild()
    ran = machine.run(*python(code), CLFARM_REQUIRE_PREBUILT="1")
    assert (ran.status, ran.counts, ran.origins, ran.seen) == (0, (4, 0), ["binary"], ["value 8"])


def test_a_served_program_is_a_header_to_a_compile_that_misses(tmp_path):
    code = """
import sys
header = cl.Program(context, "#define V 3").compile()
main = cl.Program(context, '#include "own.h"\\n' + SOURCE.partition(">")[2])
launch(cl.link_program(context, [main.compile(sys.argv[1:], headers=[("own.h", header)])]))
"""
    machine = Machine(tmp_path)
    machine.record(*python(code))
    machine.prebuild()
    ran = machine.run(*python(code), "-DOTHER")
    assert (ran.status, ran.counts, ran.seen) == (0, (1, 2), ["value 3"])
    assert ran.reasons == ["OTHER, built without it"] * 2


@pytest.mark.parametrize("cache", ["1", "0"])
def test_generic_code_gives_its_binary_by_every_route_and_outlives_its_twin(pocl, cache):
    code = """
import clfarm
twin, program = (clfarm.build(context, SOURCE, '-D V=1') for _ in range(2))
del twin
launch(program)
for other in program.k.program, cl.Program.from_int_ptr(program.int_ptr):
    print(other.binaries == program.binaries, other.binary_sizes == program.binary_sizes)
print(clfarm.lookups()[0].generic, b"/program.bc" in program.binaries[0])
"""
    ran = pocl.bare(*python(code), POCL_KERNEL_CACHE=cache)
    assert (ran.origins, ran.seen[1:]) == (["binary"], ["True True"] * 3), ran.stderr


def test_forced_options_make_another_program(pocl):
    ran = pocl.run("env", "PYOPENCL_BUILD_OPTIONS=-w", *python(ONE))
    reason = "-w, built without it (PYOPENCL_BUILD_OPTIONS is set)"
    assert (ran.origins, ran.reasons) == (["source"], [reason])


def test_a_required_miss_fails_the_run_even_if_the_application_catches_it(pocl):
    code = "try: cl.Program(context, SOURCE).build('-D V=9')\nexcept Exception as e: print(repr(e))"
    ran = pocl.run(*python(code), CLFARM_REQUIRE_PREBUILT="1")
    assert ran.stdout.startswith("NotPrebuiltError('k is not prebuilt")
    assert ran.status == 1


def test_a_binary_that_the_driver_refuses_is_built_from_source(pocl, tmp_path):
    [good] = [one.snapshot.id for one in pocl.recorded() if not one.uses[0].failed]
    folder = Folder(pocl.root / "home" / "binaries")
    [fingerprint] = folder.fingerprints()
    label = folder.label(fingerprint.id, good)
    Folder(tmp_path).write(fingerprint, good, label, Binary(b"no driver's binary" * 20))
    ran = pocl.run(*python(ONE), CLFARM_PATH=str(tmp_path))
    assert (ran.origins, ran.counts) == (["source"], (0, 1))
    assert ran.reasons[0].startswith("the driver refused the installed binary")
    assert ran.stats["lookups"][0]["kind"] == "rejected"


def test_a_second_run_and_its_children_add_to_a_recording(pocl, tmp_path):
    pocl.record(*python(ONE), into=tmp_path)
    code = "launch(cl.Program(context, SOURCE).build('-D V=1'), (2,), (3,))"
    ran = pocl.record("sh", "-c", '"$@"; true', "sh", *python(code), into=tmp_path)
    assert ran.counts == (1, 0)
    [program] = pocl.recorded(tmp_path)
    assert program.uses[0].sizes == Sizes(kernels={"k": ((2, 1, 1), (4, 1, 1))}, offset=("k",))


def test_clfarm_build_is_counted_and_recorded_once(pocl, tmp_path):
    code = """
import clfarm
launch(clfarm.build(context, SOURCE, '-D V=1'))
launch(clfarm.build(context, SOURCE, '-D V=2'), (2,))
"""
    ran = pocl.record(*python(code), into=tmp_path)
    assert (ran.origins, ran.counts) == (["binary", "source"], (1, 1)), ran.stderr
    sizes = {
        one.snapshot.program.options: one.uses[0].sizes.of("k") for one in pocl.recorded(tmp_path)
    }
    assert sizes == {("-DV=1",): ((4, 1, 1),), ("-DV=2",): ((2, 1, 1),)}


def test_the_application_works_on_when_clfarm_run_dies(pocl, tmp_path):
    code = f"""
import os, time
parent = os.getppid()
os.kill(parent, 9)
while os.getppid() == parent: time.sleep(0.001)
{ONE}"""
    ran = pocl.run(*python(code), TMPDIR=str(tmp_path))
    assert (ran.origins, ran.stderr) == (["source"], "")


def test_enable_serves_with_no_wrapper(pocl):
    code = f"""
import clfarm
clfarm.enable(); clfarm.enable()
{ONE}{PROBE}
try: cl.Program(context, SOURCE).build('-D V=9')
except clfarm.NotPrebuiltError: print('refused')
print([(lookup.hit, lookup.missed) for lookup in clfarm.lookups()])
"""
    ran = pocl.bare(*python(code), CLFARM_REQUIRE_PREBUILT="1")
    assert ran.origins == ["binary"], ran.stderr
    assert ran.seen[1:] == ["True", "refused", "[(True, False), (False, False), (False, True)]"]


def test_enable_under_clfarm_run_counts_once(pocl):
    assert pocl.run(*python(f"import clfarm; clfarm.enable(); {ONE}")).counts == (1, 0)


def test_an_existing_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OURS = True")
    code = "import sys; print(sys.modules['sitecustomize'].OURS, 'pyopencl' in sys.modules)"
    machine = Machine(tmp_path)
    path = os.pathsep.join(filter(None, [str(tmp_path), machine.environ.get("PYTHONPATH")]))
    ran = machine.run(sys.executable, "-c", code, flags=(), PYTHONPATH=path)
    assert ran == (0, "True False\n", "")
