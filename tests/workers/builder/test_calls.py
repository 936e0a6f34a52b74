"""A worker makes an application's own calls, on real drivers."""

import contextlib
import dataclasses
import os
import struct

import pytest

from clfarm.devices.build_logs import for_application, with_user_paths
from clfarm.programs.call_scan import linked, scan_call
from clfarm.programs.scan import scan
from clfarm.records import Blob, decode
from clfarm_farm.builds.build import MOST_APPLICATION_LOG_BYTES, Build
from clfarm_farm.builds.request import Request
from clfarm_farm.builds.verdict import Need, judge
from clfarm_farm.releases.labels import label_of
from clfarm_workers.builder import probe
from clfarm_workers.builder.builder import Builder
from clfarm_workers.sandbox.forkserver import Forkserver
from tests.support import drivers
from tests.workers.builder.machine import TRIAL, build, builder_on

KERNEL = b"kernel void k(global int *o) { o[0] = V; }\n"
TWICE = b"int twice(int x) { return 2 * x; }\n"
PLACES = [("pocl", "plain"), ("pocl", "with space"), ("mesa", "with space"), ("intel", "plain")]


@pytest.fixture(scope="module", params=PLACES, ids="-".join)
def builder(request, tmp_path_factory):
    driver, name = request.param
    (folder := tmp_path_factory.mktemp("builder") / name).mkdir()
    with builder_on(driver, folder) as made:
        yield made


@pytest.fixture(scope="module")
def pocl(tmp_path_factory):
    with builder_on("pocl", tmp_path_factory.mktemp("builder")) as made:
        yield made


@pytest.fixture
def warner(builder):
    """A builder whose driver shows warnings."""
    if builder.driver.name == "mesa":
        pytest.skip("Mesa 22.3 gives no log for a build that succeeds")
    return builder


@pytest.fixture
def call(tmp_path):
    def make(source, options="", files=None, kind="build", headers=()):
        for name, data in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return scan_call(kind, source, os.fsencode(options), str(tmp_path), headers)

    return make


def writes(builder, snapshot, value):
    """Whether the source build and the loaded binary both write this value."""
    made = build(builder, snapshot, (TRIAL,)).build
    assert (made.status, made.fallback) == ("ok", None), made
    return made.trials[0].outputs[0].blob == Blob.of(struct.pack("i", value))


def label(builder, snapshot):
    made = decode(Build, build(builder, snapshot).build.encode())
    request = Request("k", snapshot)
    return label_of(request, made, judge(made, Need.of(request, builder.local.device)))


def errors(made):
    return [(d.file, d.line, d.text) for d in made.diagnostics if d.severity == "error"]


def test_headers_are_found_by_relative_and_absolute_paths(builder, call, tmp_path):
    files = {"inc/a.h": b'#include "../up.h"\n', "up.h": b"#define A 1\n"}
    files |= {"far/b.h": b"#define B 20\n", "c.h": b"#define C 300\n"}
    source = b'#include <a.h>\n#include <b.h>\n#include "%s/c.h"\n' % bytes(tmp_path) + KERNEL
    assert writes(builder, call(source, f"-I inc -I{tmp_path}/far -DV=A+B+C", files), 321)


def test_a_byte_that_is_not_utf8_reaches_the_compiler(builder):
    source = b'constant char s[] = "\xb5";\n#define V (uchar)s[0]\n' + KERNEL
    assert writes(builder, scan(source), 0xB5)


def test_a_binary_is_checked_with_the_options_that_act_at_a_launch(pocl, call):
    source = b"#define V as_int(as_float(o[0] + 64) * (float)(o[0] + 2))\n" + KERNEL
    assert writes(pocl, call(source), 128)
    assert writes(pocl, call(source, "-cl-denorms-are-zero"), 0)


def test_pocls_source_is_not_named_after_a_workers_file(pocl, call):
    source = b"#define V sizeof(__FILE__)\n" + KERNEL
    assert writes(pocl, call(source), len("<source>") + 1)
    assert writes(pocl, scan(source), len("<source>") + 1)


def test_a_link_joins_an_object_with_its_header_and_a_library(pocl, call):
    headers = [(b"in/v.h", b"int twice(int);\n#define V twice(7)\n")]
    main = call(b'#include "in/v.h"\n' + KERNEL, kind="compile", headers=headers)
    library = linked(b"-create-library", [call(TWICE, kind="compile")])
    assert writes(pocl, linked(b"", [main, library]), 14)


def test_two_objects_are_linked_each_with_its_own_options(builder, call):
    # Mesa 22.3 cannot link objects that need different versions of SPIR-V, so these are alike.
    parts = [call(KERNEL, options, kind="compile") for options in ("-DV=3 -Dk=other", "-DV=8")]
    assert writes(builder, linked(b"", parts), 8)


def test_an_object_and_a_library_are_finished_and_have_no_kernels(builder, call):
    part = call(KERNEL, "-DV=1", kind="compile")
    for snapshot in (part, linked(b"-create-library", [part])):
        made, blobs = build(builder, snapshot)
        assert (made.status, made.unfinished, made.kernels) == ("ok", None, ())
        assert blobs[made.binary]


def test_a_link_that_lacks_a_function_is_rejected(builder, call):
    main = call(b"int twice(int);\n" + KERNEL, "-DV=twice(4)", kind="compile")
    made, blobs = build(builder, linked(b"", [main]))
    assert made.status == "failed"
    assert b"twice" in blobs[made.log] or b"LINK_PROGRAM_FAILURE" in blobs[made.log]


def test_an_error_in_a_links_second_part_is_shown_in_that_file(pocl, call):
    parts = [call(TWICE, kind="compile"), call(b"\nint bad = nope;\n", kind="compile")]
    made = build(pocl, linked(b"", parts)).build
    assert (made.status, errors(made)[0]) == ("failed", (1, 2, "int bad = nope;"))


def test_an_error_in_a_header_names_that_header_and_its_line(builder, call, tmp_path):
    files = {"inc/bad.h": b"// \xb5\r\n#error no \xb5\r\n"}
    snapshot = call(b"#include <bad.h>\n", f"-I {tmp_path}/inc", files)
    made, blobs = build(builder, snapshot)
    assert errors(decode(Build, made.encode())) == [(1, 2, "#error no \ufffd")]
    shown = with_user_paths(blobs[made.log].decode(errors="replace"), snapshot.paths)
    assert "bad.h:2" in shown
    assert "clfarm_folder" not in shown


@pytest.mark.parametrize("options", ["-x clc++", "-Xclang -load"])
def test_a_refused_option_fails_the_build_with_no_compile(pocl, call, options):
    made, blobs = build(pocl, call(KERNEL, f"-DV=1 {options}"))
    assert (made.status, made.timings) == ("failed", {})
    assert f"option {options.split()[0]!r} is not one that" in blobs[made.log].decode()


def test_a_file_outside_the_snapshot_is_not_read(builder, call, tmp_path):
    snapshot = call(b'#include "%s/v.h"\n' % bytes(tmp_path) + KERNEL)
    (tmp_path / "v.h").write_text("#define V 1\n")
    rootless = dataclasses.replace(snapshot.program.call, root=None)
    for one in (snapshot, snapshot._replace(program=snapshot.program._replace(call=rootless))):
        made, blobs = build(builder, one)
        assert (made.status, b"file not found" in blobs[made.log]) == ("failed", True)


def test_an_application_gets_the_drivers_log_in_its_own_paths(warner, call, tmp_path):
    files = {"far/a.h": b"#warning far\n", "near/b.h": b"#warning near\n", "c.h": b"#warning c\n"}
    source = b'#include <a.h>\n#include <b.h>\n#include "%s/c.h"\n#warning own\n' % bytes(tmp_path)
    snapshot = call(source + KERNEL, f"-DV=1 -I {tmp_path}/far -I near", files)
    stored = label(warner, snapshot).log
    assert str(warner.folder) not in stored
    assert "scratch" not in stored
    places = {word.rstrip(":") for word in for_application(stored, snapshot).split()}
    assert {f"{tmp_path}/far/a.h:1:2", "near/b.h:1:2", f"{tmp_path}/c.h:1:2"} <= places
    assert "<source>:4:2" in places if warner.driver.name == "pocl" else f"{tmp_path}/far" in places


@pytest.mark.parametrize("options", ["-DV=1", "-DV=1 -UW"], ids=["direct", "wrapped"])
def test_a_named_programs_log_has_one_line_for_each_include(warner, tmp_path, options):
    (tmp_path / "k.cl").write_bytes(b'\n#include "v.h"\n' + KERNEL)
    (tmp_path / "v.h").write_bytes(b"#warning careful\n")
    snapshot = scan(tmp_path / "k.cl", options)
    log = for_application(label(warner, snapshot).log, snapshot)
    assert f"{snapshot.paths[1]}:1:2: " in log
    assert "clfarm" not in log.replace(str(tmp_path), "")
    assert log.count("In file included from") == (warner.driver.name != "pocl")


def test_an_embedded_header_keeps_its_name_in_the_log(pocl, call):
    snapshot = call(b'#include "v.h"\n', kind="compile", headers=[(b"v.h", b"#warning w\n")])
    assert label(pocl, snapshot).log.startswith("warning: v.h:1:2: w\n")


def test_a_flood_of_warnings_is_cut_and_takes_little_room_in_redis(pocl, call):
    made = build(pocl, call(b"#warning a long and dull warning\n" * 3000)).build
    assert (
        MOST_APPLICATION_LOG_BYTES - 100 < len(made.application_log) <= MOST_APPLICATION_LOG_BYTES
    )
    assert len(made.packed_log) < MOST_APPLICATION_LOG_BYTES / 8


def test_the_label_has_what_the_source_build_says_of_its_kernels(pocl, call):
    source = b"__attribute__((vec_type_hint(float4))) kernel void z(global int *restrict o) {}\n"
    snapshot = call(source + KERNEL, "-DV=1 -cl-kernel-arg-info")
    first, second = label(pocl, snapshot).interface
    assert (first.name, second.name) == ("z", "k")
    assert "vec_type_hint" in first.attributes
    assert [(one.name, one.type, one.qualifier) for one in first.arguments] == [("o", "int*", 2)]


@pytest.mark.parametrize(("module", "target"), [("amd", "gfx1030"), ("intel", "tgllp")])
def test_an_offline_compiler_takes_a_build_but_no_object(call, tmp_path, module, target):
    drivers.need_offline(module)
    environ = os.environ | drivers.variables(tmp_path / "none")
    found = probe.find_devices(environ, offline=True, prove=False).local_devices
    (local,) = (one for one in found if one.compiler and target in one.compiler.targets)
    files = {"inc/a.h": b"#define A 1\n", "b.h": b"#define V A\n"}
    source = b'#include <a.h>\n#include "b.h"\n#warning own\n' + KERNEL
    with contextlib.closing(Forkserver(environ)) as forkserver:
        offline = Builder(forkserver, local, tmp_path, 2**32)
        made = build(offline, call(source, "-I inc", files), target=target).build
        part = build(offline, call(source, "-I inc", kind="compile"), target=target).build
    assert (made.status, [kernel.name for kernel in made.kernels]) == ("ok", ["k"])
    assert (0, 3) in [(d.file, d.line) for d in made.diagnostics]
    assert (part.status, "separate steps" in part.diagnostics[0].message) == ("failed", True)
