"""Reading compilers' logs. Those in logs/ are real, with the worker's folder renamed:

NVIDIA 580 on an H100, PoCL 3.1, Mesa 22.3, Oclgrind 21.10, Clang 15 for gfx1030 and ocloc 22.43.
"""

import struct
from pathlib import Path

import pytest

from clfarm.devices.build_logs import with_own_lines, with_user_paths
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs.scan import scan
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.device import Device
from clfarm_farm.builds.result import Row
from clfarm_farm.builds.submission import Entry
from clfarm_farm.builds.trial import Trial, TrialResult
from clfarm_workers import drivers
from clfarm_workers.builder import diagnostics
from clfarm_workers.drivers.nvidia import most_work_items, read_entry

LOGS = Path(__file__).with_name("logs")
TEXTS = [
    '#include "v.h"\n#define BAD nope\nkernel void k(global int *o) { o[0] = BAD; }\n',
    "\n#warning careful\n",
]


@pytest.mark.parametrize("compiler", ["nvidia", "pocl", "mesa", "oclgrind", "amd", "intel"])
def test_every_compilers_log_gives_the_same_diagnostics(compiler):
    log = (LOGS / f"{compiler}-error.txt").read_text()
    found = [d for d in diagnostics.parse(log, TEXTS) if d.severity != "note"]
    assert {(d.severity, d.file, d.line, d.message, d.text) for d in found} == {
        ("warning", 1, 2, "careful", "#warning careful"),
        ("error", 0, 3, "use of undeclared identifier 'nope'", TEXTS[0].splitlines()[2]),
    }
    shown = with_user_paths(log, ["k.cl", "inc/v.h"])
    assert "inc/v.h:2:2" in shown
    assert "/scratch" not in shown


@pytest.mark.parametrize(("use", "line"), [("__FILE__", 5), ("", 7)])
def test_lines_that_give_a_file_its_name_are_not_counted(tmp_path, use, line):
    (tmp_path / "k.cl").write_text(f'#include "v.h"\n{use}')
    (tmp_path / "v.h").write_text("")
    log = "In file included from <kernel>:{0}:\n/s/clfarm-file-1.h:{0}:7: note: n\nv.h:7:1: error"
    program = scan(Path("k.cl"), base=tmp_path).program
    assert with_own_lines(log.format(7), program) == log.format(line)


@pytest.mark.parametrize("folder", ["/my tmp/comgr-2f3a79", "/scratch/tmp/comgr-4711-0-2f3a79"])
def test_amds_name_for_the_source_is_known_in_any_temporary_folder(folder):
    source = f"{folder}/input/CompileSource"
    log = f"In file included from {source}:2:\n{source}:3:39: error: e\n"
    assert [(d.file, d.line, d.message) for d in diagnostics.parse(log, TEXTS)] == [(0, 3, "e")]
    told = drivers.named("amd").log_for_applications(f"{log}{folder}/include/v.h:1:2: n", b"")
    assert told == "In file included from <source>:2:\n<source>:3:39: error: e\nv.h:1:2: n"


def test_a_flood_of_warnings_does_not_push_out_the_error():
    log = "".join(f"input.cl:{n}:1: warning: w\n" for n in range(500)) + "input.cl:1:1: error: e\n"
    found = diagnostics.parse(log, TEXTS)
    assert (len(found), found[-1].message) == (diagnostics.MOST, "e")


def test_nvidias_report_gives_each_kernel_its_own_numbers():
    log = (LOGS / "nvidia-report.txt").read_text()
    found = drivers.named("nvidia").resources(log, b"")
    keys = ("registers", "spill_bytes", "private_bytes", "local_bytes")
    assert {name: [found[name][key] for key in keys] for name in found} == {
        "k": [48, 964, 448, 0],
        "second": [24, 0, 200, 260],
    }
    assert diagnostics.parse(log, TEXTS) == ()


def test_applications_get_nvidias_report_only_if_they_asked_for_it():
    log, nvidia = (LOGS / "nvidia-report.txt").read_text(), drivers.named("nvidia")
    assert nvidia.log_for_applications(log, b"-DA") == log[: log.index("ptxas")]
    assert nvidia.log_for_applications(log, b"-DA -cl-nv-verbose") == log


@pytest.mark.parametrize("source", ["input.cl", "<kernel>", "1"])
def test_only_the_line_of_the_text_around_the_source_is_dropped(source):
    start = f"In file included from {source}:1:\n"
    header, wrapped = (f"/scratch/clfarm-file-{number}.h:2:2: error: e\n" for number in (1, 0))
    assert with_user_paths(start + header + start + wrapped, ["k.cl", "v.h"]) == (
        "In file included from k.cl:1:\nv.h:2:2: error: e\nk.cl:2:2: error: e\n"
    )


def test_the_report_of_old_nvidia_drivers_is_read_too():
    """Not captured: no such driver was to be had."""
    log = (
        "ptxas info    : Compiling entry function 'k' for 'sm_13'\n"
        "ptxas info    : Used 48 registers, 48+16 bytes smem, 232 bytes cmem[0], 32 bytes cmem[1]"
    )
    found = drivers.named("nvidia").resources(log, b"")["k"]
    assert [found[key] for key in ("registers", "local_bytes", "constant_bytes")] == [48, 64, 264]
    assert found["spill_bytes"] is None


@pytest.mark.parametrize(("registers", "most"), [(80, 768), (146, 384), (224, 256)])
def test_nvidias_largest_group_is_what_an_h100_launched(registers, most):
    assert most_work_items(registers, 65_536) == most


def test_only_a_whole_elf_file_made_from_this_ptx_is_taken_for_the_cubin():
    def entry(key, value):
        return struct.pack("<IQQ8x", 1, len(key), len(value)) + key + value

    assert read_entry(entry(b"sm_90 PTX\n\0 -O1", b"\x7fELF1"), b"PTX\0") == (b"\x7fELF1", b"-O1")
    for other in (entry(b"other", b"\x7fELF1"), entry(b"PTX", b"text"), b"short"):
        assert read_entry(other, b"PTX") is None
    assert read_entry(entry(b"PTX", b"\x7fELF1")[:-1], b"PTX") is None


@pytest.mark.parametrize(("seconds", "warned"), [(1.9, False), (2.1, True)])
def test_a_trial_past_two_seconds_warns_of_the_display_reset(seconds, warned):
    trial = Trial("k", (1,))
    build = Build("b", "p", "f", "ok", trials=(TrialResult(trial, seconds=seconds),))
    row = Row(Entry("k", "p", "f", "b", False, trials=(trial,)), Device(Fingerprint({})), build)
    assert any("Windows resets" in text for text in row.warnings()) == warned
