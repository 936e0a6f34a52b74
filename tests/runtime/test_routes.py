"""`clfarm.build`, the hook and `clfarm run` give one answer, and never stop an application."""

import json
import pickle
import re
import shutil
import sys
from pathlib import Path

import pyopencl
import pytest

import clfarm
from tests.support.kernels import writes
from tests.support.user import User

APPLICATION = """
import json, os, pwd, sys, warnings
import numpy as np, pyopencl as cl
import clfarm

route, *options = sys.argv[1:]
context = cl.Context(cl.get_platforms()[0].get_devices())
if route == "build":
    # PyOpenCL adds this on the other routes.
    options += ["-DPYOPENCL_USING_OCLGRIND"] * (context.devices[0].platform.name == "Oclgrind")
    program = clfarm.build(context, open("k.cl").read(), options)
else:
    if route == "enable":
        clfarm.enable()
    program = cl.Program(context, open("k.cl").read()).build(options)
queue, out = cl.CommandQueue(context), np.zeros(1, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4)
cl.Kernel(program, "k")(queue, (1,), (1,), buffer)
cl.enqueue_copy(queue, out, buffer)
print(json.dumps([int(out[0]), [one._asdict() | {"kind": one.kind} for one in clfarm.lookups()]]))
"""
LINK = """
import pyopencl as cl, clfarm

clfarm.enable()
context = cl.Context(cl.get_platforms()[0].get_devices())
part = cl.Program(context, '#include "k.h"')
part.compile(headers=[("k.h", cl.Program(context, "kernel void k(int unused) {}"))])
print(cl.link_program(context, [part]).kernel_names, [one.hit for one in clfarm.lookups()])
"""
NO_HOME = """
import os, pwd, runpy
for name in ("HOME", "CLFARM_HOME", "CLFARM_CONFIG", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
    os.environ.pop(name, None)
pwd.getpwuid = lambda uid: {}[uid]
runpy.run_module("clfarm_cli", run_name="__main__")
"""
ROUTES = ("build", "enable", "run")


def start(user, route, *options, env=None, clfarm=("-m", "clfarm_cli")):
    """The kernel's value, and the one lookup."""
    command = (sys.executable, "-c", APPLICATION, route, *options)
    if route == "run":
        command = (sys.executable, *clfarm, "run", "--json", "--", *command)
    ran = user.run(*command, env=env)
    value, lookups = json.loads(ran.stdout)
    (lookup,) = json.loads(ran.stderr.splitlines()[-1])["lookups"] if route == "run" else lookups
    return value, lookup


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("author"), {"CLFARM_KEPT_SIZE": "0"}).use("oclgrind")
    project = '[[program]]\nsource = "k.cl"\ndefines = {V = 7, PYOPENCL_USING_OCLGRIND = true}'
    user.write({"k.cl": writes("V"), "clfarm.toml": project})
    user.clfarm("install", "--build-missing", "--require")
    return user


@pytest.fixture
def installed(author, tmp_path):
    return author.copy_to(tmp_path)


def damage(user, old, new):
    (path,) = user.home.glob("binaries/*/*.bin")
    path.write_bytes(path.read_bytes().replace(old, new, 1))


CHANGES = {
    None: lambda user: None,
    "not-installed": lambda user: shutil.rmtree(user.home / "binaries"),
    "source-changed": lambda user: user.write({"k.cl": writes("V")}),
    "options-changed": lambda user: ["-w"],
    "driver-changed": lambda user: user.variables.update(OCLGRIND_BUILD_OPTIONS="-O0"),
    "other-device": lambda user: user.use("mesa") and None,
    "damaged": lambda user: damage(user, b'"name"', b'"same"'),
    "newer-format": lambda user: damage(user, b"binary 1", b"binary 2"),
    "unsupported": lambda user: ["-fno-common"],
    "bad-settings": lambda user: user.variables.update(CLFARM_CONFIG="clfarm.toml"),
}


@pytest.mark.parametrize("kind", CHANGES, ids=str)
def test_every_route_gives_the_same_kind_and_reason(installed, kind):
    options = ["-DV=7", *(CHANGES[kind](installed) or ())]
    values, lookups = zip(*(start(installed, route, *options) for route in ROUTES), strict=True)
    assert values == (7, 7, 7)
    assert {(one["hit"], one["kind"], one["reason"]) for one in lookups} == {
        (kind is None, kind, lookups[0]["reason"])
    }


def test_a_damaged_neighbour_costs_only_the_explanation(installed):
    damage(installed, b'"name"', b'"same"')
    for route in ROUTES:
        value, lookup = start(installed, route, "-DV=8")
        assert (value, lookup["kind"]) == (8, "not-installed")


def test_what_a_miss_kept_is_served_with_its_build_log(tmp_path):
    user = User(tmp_path).use("oclgrind")
    user.write({"k.cl": writes(7, "#warning hello\n")})
    start(user, "build")
    code = (
        APPLICATION + "print(program.get_build_info(context.devices[0], cl.program_build_info.LOG))"
    )
    result, _, log = user.run(sys.executable, "-c", code, "enable").stdout.partition("\n")
    assert (json.loads(result)[1][0]["hit"], "warning: hello" in log) == (True, True)


def test_a_run_with_no_home_succeeds_as_its_application_does(installed):
    value, lookup = start(installed, "run", "-DV=7", clfarm=("-c", NO_HOME))
    assert (value, lookup["kind"]) == (7, "bad-settings")
    assert "no home folder" in lookup["reason"]


@pytest.mark.parametrize("name", ["_prg", "_source", "_context", "_process_build_options"])
def test_a_pyopencl_that_has_renamed_a_private_name_costs_a_miss(installed, tmp_path, name):
    real, changed = Path(pyopencl.__file__).parent, tmp_path / "site/pyopencl"
    shutil.copytree(real, changed, ignore=shutil.ignore_patterns("__pycache__"))
    for libraries in real.parent.glob("pyopencl.libs"):
        (changed.parent / libraries.name).symlink_to(libraries)
    for path in changed.glob("*.py"):
        path.write_text(re.sub(rf"\b{name}\b", f"{name}_2", path.read_text()))
    for route in ROUTES:
        value, lookup = start(installed, route, "-DV=7", env={"PYTHONPATH": str(changed.parent)})
        assert (value, lookup["hit"], lookup["kind"]) == (7, False, "unsupported")
        assert "cannot work with PyOpenCL" in lookup["reason"]
    linked = installed.use("pocl").python(LINK, env={"PYTHONPATH": str(changed.parent)})
    assert linked.stdout == "k [False, False]\n"


def test_a_lookup_keeps_its_kind_outside_its_seven_items():
    lookup = clfarm.Lookup("k", False, "why").of_kind("damaged")
    copies = (lookup, pickle.loads(pickle.dumps(lookup)))
    assert [(len(copy), copy, copy.kind) for copy in copies] == [(7, lookup, "damaged")] * 2
