"""Installed manifests serve Python and C alike, and never hold for a header that has changed."""

import hashlib
import json
import shutil

import pytest

from clfarm.programs import options as build_options
from clfarm.programs.call_scan import scan_call
from clfarm.programs.manifests.check import ManifestCheck
from clfarm.programs.manifests.making import manifest_text
from clfarm.programs.scan import scan
from tests.support.kernels import writes
from tests.support.user import User

INSTALL = ("install", "k.cl", "-Iinc", "--build-missing")
PASTE = "#define CAT(a, b) a##b\n#define PICK(x) CAT(HEADER_, x)\n"
# In each the compiler reads inc/v.h, by way of a macro that is hard to follow.
HIDDEN = {
    "angles behind a pasted name": f"{PASTE}#define HEADER_a <v.h>\n#include PICK(a)\n",
    "a dollar sign": "#define $ <v.h>\n#include $\n",
    "two spellings of a letter": "#define \\u00e9 <v.h>\n#include é\n",
    "the reverse": "#define é <v.h>\n#include \\u00e9\n",
}
PROBES_A_LINKED_FOLDER = writes(
    "V",
    f"{PASTE}#define Q(x) #x\n#define S(x) Q(x)\n#define DIR lib\n"
    "#if __has_include(S(DIR/CAT(x, y).h))\n#define V 99\n#else\n#define V 2\n#endif\n",
)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path).use("oclgrind")


@pytest.mark.parametrize("case", HIDDEN)
def test_a_header_that_any_macro_could_name_is_checked(user, monkeypatch, case):
    headers = {"lib/pick.h": HIDDEN[case], "lib/v.h": "#define V 1", "inc/v.h": "#define V 2"}
    user.write({"k.cl": writes("V", '#include "lib/pick.h"\n'), **headers})
    monkeypatch.chdir(user.folder)
    manifest = json.loads(manifest_text(scan(user.folder / "k.cl", ["-Iinc"])))
    assert ManifestCheck("k.cl", build_options.parse(["-Iinc"])).paths(manifest)
    user.write({"inc/v.h": "#define V 99"})
    assert not ManifestCheck("k.cl", build_options.parse(["-Iinc"])).paths(manifest)


def test_a_pasted_name_that_is_probed_for_is_found_through_linked_folders(user):
    user.write({"app/k.cl": PROBES_A_LINKED_FOLDER, "elsewhere/xy.h": ""})
    (user.folder / "app/lib").symlink_to("../elsewhere")
    # Links that lead back must not make the listing endless.
    for name in ("x", "y"):
        (user.folder / "elsewhere" / name).symlink_to(".")
    portable = scan(user.folder / "app/k.cl", [])
    call = scan_call("build", PROBES_A_LINKED_FOLDER.encode(), b"", str(user.folder / "app"))
    for snapshot in (portable, call):
        assert any(path.endswith("/xy.h") for path in snapshot.paths)


def test_a_new_pasted_name_in_a_linked_folder_is_never_stale(user, start):
    user.write({"k.cl": PROBES_A_LINKED_FOLDER, "inc/a.h": ""})
    (user.folder / "elsewhere").mkdir()
    (user.folder / "inc/lib").symlink_to("../elsewhere")
    user.clfarm(*INSTALL)
    with start(user) as application:
        assert application.run("k.cl", "-Iinc")[:2] == ("hit", 2)
        user.write({"elsewhere/xy.h": ""})
        assert application.run("k.cl", "-Iinc")[:2] == ("source-changed", 99)
    assert user.application(options=["-Iinc"])["values"] == [99]


def test_a_header_that_a_drivers_variable_names_is_never_stale(user, start):
    user.variables["OCLGRIND_BUILD_OPTIONS"] = "-DH=<tuned.h>"
    source = writes("V", '#ifndef H\n#define H "a.h"\n#endif\n#include H\n')
    user.write({"k.cl": source, "inc/a.h": "#define V 1", "inc/tuned.h": "#define V 2"})
    user.clfarm(*INSTALL)
    user.write({"inc/tuned.h": "#define V 99"})
    assert user.application(options=["-Iinc"])["values"] == [99]
    with start(user) as application:
        assert application.run("k.cl", "-Iinc")[:2] == ("unsupported", 99)


def test_an_install_adds_the_manifests_that_a_folder_lacks_and_python_then_needs_no_scan(
    user, start
):
    user.write({"k.cl": writes("V", '#include "v.h"\n'), "inc/v.h": "#define V 5"})
    user.clfarm(*INSTALL)
    shutil.rmtree(user.home / "binaries/manifests")
    next(user.home.glob("binaries/*/rules")).unlink()
    code = """import pathlib, sys, clfarm, pyopencl as cl
clfarm.build(cl.Context(cl.get_platforms()[0].get_devices()), pathlib.Path("k.cl"), "-Iinc")
print(clfarm.lookups()[0].hit, "clfarm.programs.scan" in sys.modules)"""
    with start(user) as application:
        assert user.python(code).stdout.split() == ["True", "True"]
        assert application.run("k.cl", "-Iinc").reason.startswith("there are no manifests in ")
        assert "1 already installed" in user.clfarm(*INSTALL).stdout
        assert user.python(code).stdout.split() == ["True", "False"]
        assert application.run("k.cl", "-Iinc")[:2] == ("hit", 5)


def test_a_define_that_looks_like_a_drive_keeps_the_key_that_it_was_first_stored_under(user, start):
    define = '-DTEXT="a:\\n"'
    user.write({"k.cl": writes("sizeof(TEXT)")})
    user.clfarm("install", "k.cl", define, "--build-missing")
    (key,) = (user.home / "binaries/manifests").iterdir()
    assert key.name.endswith("-" + hashlib.sha256(f"{define}\n".encode()).hexdigest()[:16])
    with start(user) as application:
        assert application.run("k.cl", [define])[:2] == ("hit", 4)
