"""A worker that cannot confine its compiler still lets no other header into a binary."""

import dataclasses
import os
import struct

import pytest
from msgspec.structs import replace

from clfarm.programs.call_scan import linked, scan_call
from clfarm.programs.scan import scan
from clfarm.records import Blob
from clfarm_workers.sandbox.native import system
from tests.acceptance.test_sources import BODY, CASES, QUOTE
from tests.workers.builder.machine import TRIAL, build, builder_on

NAMED = f"{QUOTE}#define NAME private\n"
OUTSIDE = {
    "an absolute path from pieces": (NAMED + "#include S(DIR/NAME.h)\n", ""),
    "with warnings off": (NAMED + "#include S(DIR/NAME.h)\n", "-w"),
    "a climb": (NAMED + f"#include S({'../' * 40}.DIR/NAME.h)\n", "-Iinc"),
    "an import, behind a comment": (NAMED + "/* x */ #/**/import \\\nS(DIR/NAME.h)\n", ""),
    "a second reading": (NAMED + '#include "twice.h"\n' * 2, "-Iinc"),
    "a header that includes one of ours": (NAMED + "#include S(DIR/outer_NAME/NAME.h)\n", "-Iinc"),
}


@pytest.fixture(scope="module", params=["oclgrind", pytest.param("nvidia", marks=pytest.mark.gpu)])
def builder(request, tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        builder_on(request.param, tmp_path_factory.mktemp("builder")) as made,
    ):
        patch.setattr(system, "confines_files", lambda: False)
        local = replace(made.local, setup=replace(made.local.setup, readable=None))
        yield dataclasses.replace(made, local=local)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def gives(builder, snapshot, value):
    made = build(builder, snapshot, (TRIAL,)).build
    assert made.status == "ok", made.diagnostics
    return made.trials[0].outputs[0].blob == Blob.of(struct.pack("i", value))


def refusal(builder, snapshot):
    made = build(builder, snapshot).build
    assert (made.status, made.binary) == ("failed", None)
    return made.diagnostics[0].message


@pytest.mark.parametrize(("start", "options"), OUTSIDE.values(), ids=OUTSIDE)
def test_a_header_outside_the_snapshot_fails_the_build(builder, tmp_path, start, options):
    source = start.replace("DIR", str(tmp_path / "worker")) + BODY
    twice = "// No #pragma once\n#ifdef AGAIN\n#include S(DIR/NAME.h)\n#endif\n#define AGAIN\n"
    files = {"inc/v.h": '#include "w.h"\n', "inc/w.h": "#define V 1\n"}
    files["inc/twice.h"] = twice.replace("DIR", str(tmp_path / "worker"))
    write(tmp_path / "project", files)
    portable = scan(source, options, tmp_path / "project")
    call = scan_call("build", source.encode(), options.encode(), str(tmp_path / "project"))
    outer = "#include <v.h>\n" if portable.texts[1:] else ""
    write(tmp_path / "worker", {"private.h": "#define V 1\n", "outer_NAME/private.h": outer})
    assert "reads a file of the worker" in refusal(builder, portable)
    if "outer" not in start:
        assert "reads a file of the worker" in refusal(builder, call)


def test_a_calls_options_cannot_lead_outside(builder, tmp_path):
    (tmp_path / "project").mkdir()
    far = os.fsencode("../" * 40 + str(tmp_path / "worker"))
    calls = [
        scan_call("build", text + BODY.encode(), options, str(tmp_path / "project"))
        for text, options in (
            (b"#include <v.h>\n", b"-I" + far),
            (b"", b"-include " + far + b"/v.h"),
        )
    ]
    write(tmp_path, {"worker/v.h": "#define V 1\n"})
    assert "include <v.h> reads a file of the worker" in refusal(builder, calls[0])
    if builder.driver.name == "oclgrind":
        assert refusal(builder, calls[1]).startswith("-include ../")


def test_programs_whose_macros_name_their_own_headers_still_build(builder, tmp_path):
    built = 0
    for number, (files, options, value) in enumerate(CASES.values()):
        write(folder := tmp_path / str(number), files)
        words = [option.replace("{here}", str(folder)) for option in options]
        if (snapshot := scan(folder / "k.cl", words, folder)).program.widened:
            assert gives(builder, snapshot, value), files
            built += 1
    assert built == 4


def test_calls_that_read_headers_once_or_are_handed_them_still_build(builder, tmp_path):
    files = {
        "inc/once.h": '#pragma once\n#include "../inc/guarded.h"\nconstant int a = 1;\n',
        "inc/guarded.h": '#ifndef G\n#define G\n#include "once.h"\nconstant int b = 2;\n#endif',
        "inc/imported.h": "constant int c = 4;\n#warning /* is no comment here\n",
        "inc/pragma.h": '_Pragma("once")\nconstant int d = 8;\n#define UNUSED 1\n',
    }
    write(tmp_path, files)
    source = "#include <once.h>\n#import <imported.h>\n#include <pragma.h>\n" * 2
    source += "#if 0\n#include <gone.h>\n#endif\n#define V a + b + c + d\n"
    call = scan_call("build", (source + BODY).encode(), b"-Iinc", str(tmp_path))
    assert gives(builder, call, 15)
    handed = [(b"v.h", b"#define V 3\n")]
    part = scan_call("compile", f'#include "v.h"\n{BODY}'.encode(), b"", str(tmp_path), handed)
    assert gives(builder, linked(b"", [part]), 3)
