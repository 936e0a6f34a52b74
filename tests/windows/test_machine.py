"""A Windows machine on its own, with no farm."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.check import self_test_plan
from clfarm.binaries.family_folder import FamilyFolder
from clfarm.binaries.folder import Folder
from clfarm.binaries.manifest_folder import write_manifest
from clfarm.binaries.rules_files import write_rules
from clfarm.devices.family import Family
from clfarm.devices.fingerprint import Fingerprint
from clfarm.hashing import sha256
from clfarm.programs.manifests.making import manifest_text
from clfarm.programs.scan import scan
from clfarm.programs.summary import Summary
from clfarm_farm.projects.project_file import load_project
from tests.acceptance.test_sources import BODY, QUOTE
from tests.support import wine
from tests.support.kernels import writes
from tests.support.wine import Windows, WindowsUser, windows_path

HERE = Path(__file__).parent
PROJECT = {
    "clfarm.toml": "[[program]]\r\nsource = 'noyaux é\\*.cl'\r\ninclude = ['noyaux é\\inc']\r\n",
    "noyaux é/case.cl": '#include "Sub\\V.H"\r\n#include <sub/v.h>\r\n' + BODY,
    "noyaux é/macro.cl": QUOTE + '#define H "SUB\\v.h"\n#include H\n#include S(Sub/V.h)\n' + BODY,
    "noyaux é/名前.cl": '#include "INC/sub/v.h"\nconstant char name[] = __FILE__;\n' + BODY,
    "noyaux é/inc/sub/v.h": '#pragma once\r\n#include "..\\W.h"\r\n',
    "noyaux é/inc/w.h": "#define V 4\r\n",
}
IDS = """
import json, pathlib
from clfarm.devices.fingerprint import Fingerprint
from clfarm_farm.projects.project_file import load_project
requests = load_project(pathlib.Path("clfarm.toml")).requests(Fingerprint({}))
print(json.dumps([[one.name, one.snapshot.id, one.snapshot.paths] for one in requests]))
"""


def test_a_project_has_the_same_ids_and_paths_on_both_systems(person, tmp_path):
    person.write(PROJECT)
    on_windows = json.loads(person.python(IDS).stdout)
    for name, text in PROJECT.items():
        (path := tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("\r\n", "\n"))
    requests = load_project(tmp_path / "checkout/clfarm.toml").requests(Fingerprint({}))
    assert on_windows == [[one.name, one.snapshot.id, list(one.snapshot.paths)] for one in requests]
    assert all("noyaux é/inc/w.h" in paths for _, _, paths in on_windows)


CALLS = r"""
import json, os
from clfarm.devices.drivers import PLAIN
from clfarm.errors import InputError
from clfarm.intercept.portability import snapshot_of
seen = []
for source, options in json.load(open("calls.json")):
    options = options.replace("HERE", os.getcwd())
    try:
        made = snapshot_of(source.encode(), options.encode(), os.getcwd(), PLAIN)
        seen.append([made.program.call and made.program.call.options, len(made.paths) - 1])
    except InputError as error:
        seen.append(error.cause[:24])
print(json.dumps(seen))
"""


def test_an_applications_options_and_includes_are_read_as_windows_does(person):
    probe = f"{QUOTE}#define HAS(x) __has_include(S(x.h))\n#if HAS(Blur)\n#endif\n"
    calls = [
        ("#include <v.h>", '-I "HERE\\inc"', [None, 1]),
        ("#include <v.h>", '-I "HERE\\inc" -DA="b"', ['-I /clfarm_folder_1 -DA="b"', 1]),
        (
            "",
            '-Iinc\\. -DM="use -Ix\\n now" -DD=C:\\',
            ['-Iinc/. -DM="use -Ix\\n now" -DD=C:\\', 0],
        ),
        (probe, "", ["", 1]),
        (probe, '-DA="b"', ['-DA="b"', 1]),
        ('#include "C:/v.h"', "", "it includes C:/v.h by ab"),
        ("#include <v.h>", "-Iinc -DWHERE=__FILE__", "it uses __FILE__, whose "),
    ]
    listed = json.dumps([call[:2] for call in calls])
    person.write({"inc/v.h": "// v", "blur.h": "// blur", "calls.json": listed})
    assert json.loads(person.python(CALLS).stdout) == [call[2] for call in calls]


def test_files_that_are_open_can_be_replaced_locked_and_pruned(person):
    assert json.loads(person.run(sys.executable, HERE / "shared_files.py").stdout) == {
        "stays open": "while it stays open",
        "is closed": "after a reader",
        "exclusive": [False, False],
        "shared": [False, True],
        "folder": [False, True],
        "left": ["file"],
        "pruned": [1, 0],
    }


def test_a_childs_whole_tree_is_held_to_its_limits_and_has_no_credentials(person):
    secrets = dict.fromkeys(("AWS_SECRET_ACCESS_KEY", "CLFARM_REDIS_URL", "CLFARM_TOKEN"), "hush")
    ran = person.run(sys.executable, HERE / "sandbox_cases.py", env=secrets)
    late, greedy = json.loads(ran.stdout)
    assert (late["status"], late["alive"]) == ("timeout", [])
    assert (greedy["status"], greedy["alive"]) == ("out-of-memory", [])
    assert "hush" not in late["environ"].values()
    for name in ("LOCALAPPDATA", "TEMP", "CUDA_CACHE_PATH", "NEO_CACHE_DIR"):
        assert late["environ"][name].startswith(late["folder"])


def test_the_local_farm_says_what_to_do_instead_and_env_prints_for_powershell(person):
    said = person.clfarm("up", status=3).stderr
    assert "the local farm runs only on Linux; name a server in CLFARM_URL" in said
    person.write({"config.toml": "url = 'http://farm.example/é'\r\ntoken = 'a$b'\r\n"})
    assert person.clfarm("env", env={"CLFARM_CONFIG": "config.toml"}).stdout.splitlines() == [
        '$env:CLFARM_URL = "http://farm.example/$([char]0x00e9)"',
        '$env:CLFARM_TOKEN = "a`$b"',
    ]


def test_build_missing_needs_no_network_and_a_console_need_not_be_utf_8(tmp_path):
    wine.need()
    if subprocess.run([*wine.NO_NETWORK, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no network namespace")
    with Windows(tmp_path, network=False) as machine:
        user = WindowsUser(machine, tmp_path)
        user.write({"名前.cl": writes("V", '#include "v.h"\n'), "v.h": "#define V sizeof(TEXT)"})
        # Neither the shell nor Typer may expand the define, but the pattern needs expanding.
        user.clfarm("install", "--build-missing", "*.cl", "-D", 'TEXT="%OS%"')
        assert "\\u540d\\u524d" in user.clfarm("installed").stdout
        start = """
import pathlib, socket, numpy as np, pyopencl as cl, clfarm
context = cl.Context(cl.get_platforms()[0].get_devices())
queue, out = cl.CommandQueue(context), np.zeros(1, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
program = clfarm.build(context, pathlib.Path("名前.cl"), ['-DTEXT="%OS%"'])
program.k(queue, (1,), (1,), buffer)
cl.enqueue_copy(queue, out, buffer)
print(out[0], socket.socket().connect_ex(("127.0.0.1", 9)))
"""
        value, refusal = user.python(start, env={"CLFARM_REQUIRE_PREBUILT": "1"}).stdout.split()
    assert (value, refusal) == ("5", "10051"), "that is WSAENETUNREACH"


def test_a_folder_on_a_drive_and_a_string_like_one_are_both_found_from_c(person, link):
    source = writes("V", f"{QUOTE}#ifdef DIR\n#include S(DIR/v.h)\n#else\n#define V 1\n#endif\n")
    folder, text = windows_path(person.folder / "inc"), '"a:\\n"'
    project = "[[program]]\nsource = 'k.cl'\nname = '{}'\ndefines = {{ {} = '{}' }}\n"
    programs = project.format("folder", "DIR", folder) + project.format("string", "TEXT", text)
    person.write({"k.cl": source, "inc/v.h": "#define V 2", "clfarm.toml": programs})
    person.clfarm("install", "--build-missing")
    look_up = link(HERE / "look_up.c", "look_up.exe")
    for define in (f"DIR={folder}", f"TEXT={text}"):
        person.write({"source.txt": source, "options.txt": f"'-D{define}'"})
        assert person.run(look_up).stdout.strip() == "hit"


BUILD_ALL = """
import pathlib, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
for path in pathlib.Path().glob("*.cl"):
    program = cl._cl._Program(context, path.read_text())
    program._build(options=b"")
    path.with_suffix(".bin").write_bytes(cl.Program(program).binaries[0])
"""
LOOK_UP = """
import pathlib, pyopencl as cl, clfarm
context = cl.Context(cl.get_platforms()[0].get_devices())
clfarm.build(context, pathlib.Path("powers.cl"), "-D EXPONENT=3")
clfarm.build(context, pathlib.Path("system.cl"))
for one in clfarm.lookups():
    print(one.hit, one.family or one.reason)
"""


def test_an_nvidia_family_from_linux_is_offered_and_the_check_decides(tmp_path, mingw, powers):
    """The stand-in cannot load a cubin, so its own binaries lie under a Linux worker's family."""
    mingw("-shared", HERE / "nvidia_names.c", "-o", driver := tmp_path / "nvidia.dll")
    with Windows(tmp_path) as machine:
        user = WindowsUser(machine, tmp_path, {"CLFARM_CHECK_SECONDS": "200"})
        application = powers(user.root / "powers")
        share = application.parent.parent / "share/powers"
        user.write({path.name: path.read_bytes() for path in (share / "kernels").iterdir()})
        user.write({"system.cl": writes(1, "#ifdef __OPENCL_VERSION__\n#endif\n")})
        self_test = Path(self_test_plan.__file__).with_name("self_test.cl").read_text()
        whole = "#define EXPONENT 3\n" + "".join(
            (user.folder / name).read_text().replace("#include", "//")
            for name in ("power.h", "powers.cl")
        )
        user.write({"whole/self_test.cl": self_test, "whole/powers.cl": whole})
        user.python(f"import os; os.chdir('whole')\n{BUILD_ALL}")

        fields = {"module": "nvidia", "platform": "NVIDIA CUDA", "type": "family"}
        fields |= {"driver": "580.178.04", "system": "linux x86_64", "assembler": "ptxas 11.8.89"}
        folder, built_for = Folder(share / "binaries"), Fingerprint(fields)
        code = (user.folder / "whole/powers.bin").read_bytes()
        for name, options, macros in (
            ("powers", "-D EXPONENT=3", {}),
            ("system", "", {"": {"__OPENCL_VERSION__": "110"}}),
        ):
            snapshot = scan(Path(f"{name}.cl"), options, user.folder)
            label = Label(name, Summary.of(snapshot), 1.0, sha256(code), macros=macros)
            folder.write(built_for, snapshot.id, label, Binary(code))
            write_manifest(folder, snapshot.id, manifest_text(snapshot))
        self_test_code = (user.folder / "whole/self_test.bin").read_bytes()
        FamilyFolder.write(folder, Family("nvidia:sm_80", built_for), self_test_code)
        write_rules(folder, built_for)

        user.run("reg", "add", wine.VENDORS_KEY, "/v", driver, "/t", "REG_DWORD", "/d", "0")
        assert user.run(application).stdout.splitlines() == [
            "hit, from family nvidia:sm_80",
            "0 1 8 27 64 125 216 343",
        ]
        assert len(os.listdir(user.home / "checks/library")) == 2, "its result, and its lock"
        served, refused = user.python(
            LOOK_UP, env={"CLFARM_PATH": windows_path(folder.root)}
        ).stdout.splitlines()
    assert served == "True nvidia:sm_80"
    assert refused.startswith("False it depends on __OPENCL_VERSION__, which is ")
