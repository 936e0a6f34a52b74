"""Every route tells Intel's chips and AMD's compilers apart. A shim stands for their drivers."""

import json
import subprocess
import sys

import pytest

from tests.c.client import Application
from tests.support.kernels import writes
from tests.support.shim import AMD, INTEL, shim
from tests.support.user import User

# One process takes every route, as each start costs more than all of its builds.
APPLICATION = """
import pyopencl as cl, clfarm
from clfarm import pyopencl_private as private

context, source = cl.Context(cl.get_platforms()[0].get_devices()), open("k.cl").read()
private.build(below_the_hook := private.from_source(context, source), b"")
programs = [below_the_hook, cl.Program(context, source).build(), clfarm.build(context, source)]
print([program.kernel_names for program in programs])
"""


def installed(folder, variables):
    """A worker's child has built the program, for the fingerprint that discovery gave."""
    user = User(folder, {"CLFARM_KEPT_SIZE": "0", "PYOPENCL_NO_CACHE": "1", **variables})
    user.write({"k.cl": writes(7), "clfarm.toml": '[[program]]\nsource = "k.cl"'})
    user.clfarm("install", "--build-missing", "--require")
    return user


def outcome(user, compiled, **variables):
    """The kind and the reason that the layer, the hook and `clfarm.build` all give.

    The C library gives the same kind.
    """
    ran = user.clfarm("run", "--json", "--", sys.executable, "-c", APPLICATION, env=variables)
    lookups = json.loads(ran.stderr.splitlines()[-1])["lookups"]
    assert (ran.stdout, len(lookups)) == ("['k', 'k', 'k']\n", 3)
    ((hit, kind, reason),) = {(one["hit"], one["kind"], one["reason"]) for one in lookups}
    with Application(compiled.library_application(), user, **variables) as application:
        assert application.run()[:2] == (kind or "hit", 7)
    return "hit" if hit else (kind, reason)


@pytest.fixture(scope="module")
def intel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intel")
    return installed(folder, shim(folder, "oclgrind", **INTEL, CHIP=0x3118000))


def test_an_intel_gpu_is_served_only_the_binaries_of_its_own_chip(intel, compiled):
    assert outcome(intel, compiled) == "hit"
    assert (
        outcome(intel, compiled, SHIM_OTHER_CHIP="1")[1] == "ip_version 0x3118000 is now 0x3118001"
    )


def test_a_binary_that_intels_driver_compiles_again_is_a_miss(intel, compiled):
    kind, reason = outcome(intel, compiled, SHIM_RECOMPILES="1")
    assert (kind, reason.endswith("another chip [-Wrecompiled-from-ir]")) == ("rejected", True)


def test_an_amd_gpu_is_served_only_the_binaries_of_its_own_compiler(tmp_path, compiled):
    (link := tmp_path / "rocm lib/libamd_comgr.so.3").parent.mkdir()
    comgr = link.with_suffix(".3.0.0")
    link.symlink_to(comgr)
    variables = shim(tmp_path, "oclgrind", **AMD, LOADS=link)
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", comgr], check=True)
    user, size = installed(tmp_path, variables), comgr.stat().st_size
    assert outcome(user, compiled) == "hit"
    comgr.write_bytes(comgr.read_bytes() + b"\0")
    change = f"compiler {comgr.name}, {size} bytes is now {comgr.name}, {size + 1} bytes"
    assert outcome(user, compiled) == ("driver-changed", change)
