"""Programs, releases and devices keep their ids, so that what was built is still found."""

import codecs
import json

import pytest

from tests.compatibility.versions import TODAY

KERNEL = "kernel void k(global int *o) {\n    o[0] = 1; // größe\n}\n"
FILES = {
    "plain.cl": KERNEL,
    "crlf.cl": KERNEL.replace("\n", "\r\n"),
    "cr.cl": KERNEL.replace("\n", "\r"),
    "bom.cl": codecs.BOM_UTF8 + KERNEL.encode(),
    "utf-16-le.cl": codecs.BOM_UTF16_LE + KERNEL.encode("utf-16-le"),
    "utf-16-be.cl": codecs.BOM_UTF16_BE + KERNEL.encode("utf-16-be"),
    "latin-1.cl": KERNEL.encode("latin-1"),
    "unended.cl": KERNEL.rstrip(),
    "includes.cl": '#include "beside.h"\n#include <a.h>\n#include "sub/b.h"\n' + KERNEL,
    "dead.cl": '#if 0\n#include "absent.h"\n#include "beside.h"\n#endif\n' + KERNEL,
    "disguised.cl": '/* #include "a.h" */\n # inc\\\nlude /**/ "beside.h"\n' + KERNEL,
    "has-include.cl": '#if __has_include("beside.h") && __has_include(<no.h>)\n#endif\n' + KERNEL,
    "macro.cl": "#include HEADER\n" + KERNEL,
    "own-macro.cl": '#define HEADER "sub/b.h"\n#include HEADER\n' + KERNEL,
    "pyopencl.cl": "#include <pyopencl-complex.h>\n" + KERNEL,
    "beside.h": "#define BESIDE 1\r\n",
    "inc/a.h": '#pragma once\n#include "sub/b.h"\n',
    "inc/sub/b.h": '#pragma once\n#include "../a.h"\n// ß\n'.encode("latin-1"),
    "other/a.h": "#define SHADOW 1\n",
}
# Each is a form of source, the source, and the options.
PROGRAMS = [
    *(("path", name, ["-I", "inc"]) for name in FILES if name.endswith(".cl")),
    ("text", KERNEL, None),
    ("text", FILES["includes.cl"], "-Iinc"),
    ("bytes", "utf-16-le.cl", None),
    ("bytes", "latin-1.cl", None),
    ("path", "includes.cl", "-I other -I inc"),
    ("path", "includes.cl", "-I inc -I other"),
    ("path", "macro.cl", ["-I", "inc", '-DHEADER="a.h"']),
    ("path", "macro.cl", ["-I", "other", "-I", "inc", "-D", "HEADER=<sub/b.h>"]),
    ("path", "plain.cl", "-D A -DB=1 -D C=2.50f -DEMPTY="),
    ("path", "plain.cl", "-DB=1 -DA"),
    ("path", "plain.cl", "-DA -UA -DA=2"),
    ("path", "plain.cl", ["-D", 'NAME="a b"', "-DLETTER='c'", "-DTYPE=unsigned int"]),
    ("path", "plain.cl", """-D 'NAME="a b"' -DPATH=\\"x\\" "-DF(x)=((x) + 1)" """),
    ("path", "plain.cl", ["-DNAME=größe"]),
    ("path", "plain.cl", "-cl-std=CL1.2 -DA=1 -cl-fast-relaxed-math -w"),
    ("path", "plain.cl", ["-w", "-cl-fast-relaxed-math", "-cl-std=CL1.2"]),
]

# With CLFARM_REQUIRE_PREBUILT, each lookup gives an id and nothing is compiled.
LOOK_UP = """
import contextlib, json, pathlib, pyopencl, clfarm

context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices())
forms = {"text": str, "path": pathlib.Path, "bytes": lambda name: pathlib.Path(name).read_bytes()}
for form, source, options in json.loads(pathlib.Path("programs.json").read_text()):
    with contextlib.suppress(clfarm.NotPrebuiltError):
        clfarm.build(context, forms[form](source), options)
print(json.dumps([lookup.program_id for lookup in clfarm.lookups()]))
"""


def test_programs_keep_their_ids(released, tmp_path):
    def ids(version):
        user = version.user(tmp_path / version.name)
        user.write(FILES | {"programs.json": json.dumps(PROGRAMS)})
        ran = user.python(LOOK_UP, env={"CLFARM_REQUIRE_PREBUILT": "1"})
        return dict(zip(map(repr, PROGRAMS), json.loads(ran.stdout), strict=True))

    before = ids(released)
    assert [program for program, found in before.items() if not found] == []
    assert ids(TODAY) == before


@pytest.mark.parametrize("lock", ["clfarm.lock", "variants.lock"])
def test_a_project_keeps_its_release_id_and_its_programs_names_and_ids(old, new, lock):
    before, now = (json.loads((one.work / lock).read_text()) for one in (old, new))
    assert before["programs"]
    assert (now["programs"], now["release"]) == (before["programs"], before["release"])


def test_workers_keep_their_fingerprints(old, new):
    before, now = (
        {device["fingerprint"]: device["fields"] for device in one.printed["devices"]["devices"]}
        for one in (old, new)
    )
    assert before
    assert now == before


@pytest.mark.parametrize(
    ("driver", "variable"),
    [
        ("pocl", {"POCL_EXTRA_BUILD_FLAGS": "-DEXTRA=1", "POCL_WORK_GROUP_METHOD": "loops"}),
        ("mesa", {"LP_NATIVE_VECTOR_WIDTH": "128"}),
        ("oclgrind", {"OCLGRIND_BUILD_OPTIONS": "-DEXTRA=1"}),
    ],
    ids=["pocl", "mesa", "oclgrind"],
)
def test_devices_keep_their_fingerprints(released, old, tmp_path, driver, variable):
    def fingerprints(version):
        user = version.user(tmp_path / version.name).use(driver)
        done = [
            user.json("install", "--lock", old.work / "clfarm.lock", env=env)
            for env in ({}, variable)
        ]
        return [device["fingerprint"] for one in done for device in one["devices"]]

    plain, changed = fingerprints(released)
    assert plain != changed
    assert fingerprints(TODAY) == [plain, changed]
