"""`clfarm.build` in an application."""

import importlib.util
import json
import shutil

import pytest

from clfarm.binaries.binary import Binary
from clfarm.binaries.folder import Folder
from clfarm.devices.fingerprint import Fingerprint
from tests.support.kernels import writes
from tests.support.user import User

PRELUDE = """
import json, pathlib, sys, numpy as np, pyopencl as cl, clfarm
context = cl.Context(cl.get_platforms()[0].get_devices())
"""


@pytest.fixture(scope="module")
def author(farm, tmp_path_factory):
    user = User(tmp_path_factory.mktemp("author"), farm.variables)
    user.use("mesa").write({"k.cl": writes("V")})
    user.submit("k.cl", "-DV=1")
    user.clfarm("install", "k.cl", "-DV=1")
    return user


@pytest.fixture
def installed(author, tmp_path):
    """A user of Rusticl with k.cl installed for `-DV=1`."""
    return author.copy_to(tmp_path)


def rewrite(user, fields=None, binary=None):
    """Install the one binary again, under other fields or with other bytes."""
    folder = Folder(user.home / "binaries")
    (fingerprint,) = folder.fingerprints()
    (program_id,) = folder.program_ids(fingerprint.id)
    label, old = folder.read(fingerprint.id, program_id)
    shutil.rmtree(folder.root)
    changed = Fingerprint(fingerprint.fields | (fields or {}))
    folder.describe(changed)
    folder.write(changed, program_id, label, binary or old)


def test_a_hit_compiles_nothing_and_a_miss_names_the_define(installed):
    hit = installed.application(options=["-D", "V=1"], env={"CLFARM_REQUIRE_PREBUILT": "1"})
    assert (hit["name"], hit["hit"], hit["value"], hit["compiled"]) == ("k", True, 1, 0)
    miss = installed.application(options=["-DV=101"])
    assert (miss["hit"], miss["value"], miss["reason"]) == (False, 101, "V=101, built for 1")
    env = {"CLFARM_REQUIRE_PREBUILT": "1", "CLFARM_LOG": "1"}
    said = installed.application(options=["-DV=2"], env=env, status=1).stderr
    assert "clfarm: miss k on llvmpipe" in said
    assert "NotPrebuiltError: k is not prebuilt" in said


def test_a_miss_names_the_driver_that_changed(installed):
    rewrite(installed, {"driver": "1.0", "device_version": "old"})
    seen = installed.application(options=["-DV=1"])
    assert seen["value"] == 1
    assert seen["reason"].startswith("driver 1.0 is now ")


def test_a_second_build_takes_its_new_options(installed):
    seen = installed.application(options=["-DV=1"], again=["-DV=2"])
    assert (seen["value"], [lookup["hit"] for lookup in seen["lookups"]]) == (2, [True, False])


def test_pyopencls_forced_options_are_honoured(installed):
    seen = installed.application(options=["-DV=1"], env={"PYOPENCL_BUILD_OPTIONS": "-DV=5"})
    assert (seen["value"], seen["hit"]) == (5, False)
    assert "PYOPENCL_BUILD_OPTIONS" in seen["reason"]


@pytest.mark.parametrize("damage", [lambda d: d[:-9], lambda d: d[:-1] + b"!", lambda d: b""])
def test_a_damaged_binary_never_reaches_the_driver(installed, damage):
    (path,) = installed.home.glob("binaries/*/*.bin")
    path.write_bytes(damage(path.read_bytes()))
    seen = installed.application(options=["-DV=1"])
    assert (seen["value"], seen["hit"]) == (1, False)
    assert "is damaged" in seen["reason"]


def test_a_binary_that_the_driver_refuses_is_a_miss(user):
    user.use("oclgrind").write({"k.cl": writes(4)})
    user.submit("k.cl")
    user.clfarm("install", "k.cl")
    rewrite(user, binary=Binary(b"no bitcode"))
    seen = user.application()
    assert (seen["value"], seen["hit"]) == (4, False)
    assert "the driver refused" in seen["reason"]


def test_mesas_own_cache_entries_are_never_replaced(installed):
    cache = installed.root / "mesa"
    env = {"MESA_SHADER_CACHE_DIR": str(cache)}
    installed.application(options=["-DV=1"], env=env)
    before = {path: path.stat().st_ino for path in cache.glob("*/??/*")}
    assert installed.application(options=["-DV=1"], env=env)["hit"]
    assert len(before) >= 2
    assert {path: path.stat().st_ino for path in cache.glob("*/??/*")} == before


def test_threads_build_at_once(installed):
    code = """
from concurrent.futures import ThreadPoolExecutor
def run(value):
    kernel = cl.Kernel(clfarm.build(context, pathlib.Path("k.cl"), ["-D", f"V={value}"]), "k")
    queue, out = cl.CommandQueue(context), np.zeros(1, np.int32)
    kernel.set_arg(0, buffer := cl.Buffer(context, cl.mem_flags.READ_WRITE, 4))
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
    cl.enqueue_copy(queue, out, buffer)
    return int(out[0])
values = list(ThreadPoolExecutor(4).map(run, ["1", "1 + 1"] * 4))
print(json.dumps([values, sum(lookup.hit for lookup in clfarm.lookups())]))
"""
    assert json.loads(installed.python(PRELUDE + code).stdout) == [[1, 2] * 4, 4]


def test_an_application_imports_nothing_heavy_or_posix_only(installed):
    code = """
before = set(sys.modules)
clfarm.build(context, pathlib.Path("k.cl"), "-DV=1"), clfarm.build(context, "kernel void k() {}")
print(json.dumps([name.split(".")[0] for name in set(sys.modules) - before]))
"""
    imported = set(json.loads(installed.python(PRELUDE + code).stdout))
    assert "clfarm" in imported
    heavy = {"celery", "redis", "boto3", "pydantic", "typer", "msgspec", "clfarm_workers"}
    assert not imported & (heavy | {"fcntl", "resource", "pwd"})


def test_a_hit_imports_nothing_that_only_a_miss_or_an_install_needs(installed):
    code = """
before = set(sys.modules)
clfarm.build(context, pathlib.Path("k.cl"), "-DV=1")
clfarm.build(context, pathlib.Path("k.cl").read_text(), ["-DV=1"])
print(json.dumps([[one[:2] for one in clfarm.lookups()], list(set(sys.modules) - before)]))
"""
    lookups, imported = json.loads(installed.python(PRELUDE + code).stdout)
    assert lookups == [["k", True]] * 2
    unneeded = {
        "clfarm": "files records toml units",
        "clfarm.api": "scanned_build",
        "clfarm.programs": "call directives macro_includes manifests.manifest program snapshot",
        "clfarm.devices": "build_logs family drivers.amd drivers.intel drivers.pocl_unpacking",
        "clfarm.binaries": "fetch kernel_interface loading manifest_folder miss_cache quality",
    }
    names = {f"{package}.{name}" for package, own in unneeded.items() for name in own.split()}
    assert all(map(importlib.util.find_spec, names))
    assert not names & set(imported)


def test_a_context_with_a_hit_and_a_miss_runs_on_both_devices(user):
    user.write({"k.cl": writes(6)})
    user.submit("k.cl")
    user.clfarm("install", "k.cl")
    (default,) = Folder(user.home / "binaries").fingerprints()
    # PoCL 3 calls its two CPU devices by other names than later versions do.
    both = "basic pthread" if default.device.startswith("pthread") else "cpu-minimal cpu"
    seen = user.application(env={"POCL_DEVICES": both, "CLFARM_FAMILIES": "0"})
    assert seen["values"] == [6, 6]
    assert sorted(lookup["hit"] for lookup in seen["lookups"]) == [False, True]


def test_without_a_home_it_builds_from_source(user):
    user.use("mesa").write({"k.cl": writes("V", '#include "v.h"\n'), "v.h": "#define V 8", "f": ""})
    seen = user.application(env={"CLFARM_HOME": str(user.folder / "f" / "home")})
    assert (seen["value"], seen["hit"]) == (8, False)


def test_a_user_whom_the_system_does_not_know_is_served_from_clfarm_path(installed):
    installed.write({"v.h": "kernel void other() {}"})
    code = """
import os, pwd
for name in ("HOME", "CLFARM_HOME", "CLFARM_CONFIG", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
    os.environ.pop(name, None)
pwd.getpwuid = {}.__getitem__
for source in (pathlib.Path("k.cl"), '#include "v.h"'):
    print(clfarm.build(context, source, "-DV=1").kernel_names, clfarm.lookups()[-1].hit)
"""
    env = {"CLFARM_PATH": str(installed.home / "binaries")}
    assert installed.python(PRELUDE + code, env=env).stdout == "k True\nother False\n"


def test_a_program_that_the_farm_refuses_still_gets_the_same_header(user):
    includes = '#if 0\n#include "/opt/x.h"\n#endif\n#include "v.h"\n'
    files = {"s/k.cl": writes("V", includes), "s/v.h": "#define V 1", "v.h": "#define V 2"}
    user.use("mesa").write(files)
    assert user.application("s/k.cl")["value"] == 1


def test_a_header_that_only_the_driver_has_is_found_when_building_from_source(user):
    user.use("mesa").write(
        {"k.cl": writes("__bool_true_false_are_defined", "#include <stdbool.h>\n")}
    )
    assert user.application()["value"] == 1


def test_a_broken_config_file_is_a_miss_and_no_crash(user):
    user.use("mesa").write({"k.cl": writes(3), "config.toml": "home = ["})
    seen = user.application(env={"CLFARM_CONFIG": "config.toml"})
    assert (seen["value"], seen["hit"]) == (3, False)
    assert "config.toml is not valid TOML" in seen["reason"]


def test_a_compile_error_is_pyopencls_with_the_users_paths(user):
    user.use("mesa").write({"k.cl": '#include "inc/v.h"\n', "inc/v.h": "\n#error no\n"})
    said = user.application(status=1).stderr
    assert "pyopencl._cl.RuntimeError" in said
    assert "inc/v.h:2:2: error: no" in said


def test_a_miss_is_kept_within_a_limit_where_the_driver_has_no_cache(user):
    user.use("oclgrind").write({"k.cl": writes("V")})
    assert not user.application(options=["-DV=1"])["hit"]
    again = user.application(options=["-DV=1"])
    assert (again["value"], again["hit"]) == (1, True)
    user.application(options=["-DV=1"], env={"CLFARM_REQUIRE_PREBUILT": "1"}, status=1)
    (first,) = user.home.glob("kept/*/*.bin")
    room = {"CLFARM_KEPT_SIZE": str(first.stat().st_size * 3 // 2)}
    assert user.application(options=["-DV=2"], env=room)["value"] == 2
    assert [path == first for path in user.home.glob("kept/*/*.bin")] == [False]
