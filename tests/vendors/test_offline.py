"""Later versions of the offline compilers, made from those that are here."""

import contextlib
import os
import shutil
import subprocess

import pytest

from clfarm.programs.scan import scan
from clfarm_workers import drivers as toolchains
from clfarm_workers.builder import probe
from clfarm_workers.builder.builder import Builder
from clfarm_workers.sandbox.forkserver import Forkserver
from tests.support import drivers
from tests.support.kernels import writes
from tests.workers.builder.machine import build

# As from 23.17 on, with a first target that does not work.
OCLOC = """#!/bin/sh
case "$*" in *--help*) echo "<device_type> can be: gone, skl"; exit;; esac
for word; do [ "$before" = -output ] && output=$word; before=$word; done
{ocloc} "$@" || exit
case $output in ""|*.out|*.exe) ;; *) {mv} "$output" "$output.bin";; esac
"""


def here(module):
    drivers.need_offline(module)
    return toolchains.named(module).offline_compiler(os.environ)


def offered(module, monkeypatch, folder, **variables):
    monkeypatch.setattr(toolchains, "ALL", (toolchains.named(module),))
    survey = probe.find_devices(os.environ | drivers.variables(folder) | variables, offline=True)
    assert survey.problems == []
    return survey.local_devices[0]


def test_an_ocloc_that_adds_an_ending_and_lists_a_broken_target_builds(tmp_path, monkeypatch):
    tools = {"ocloc": here("intel").executable, "mv": shutil.which("mv")}
    (ocloc := tmp_path / "ocloc").write_text(OCLOC.format(**tools))
    ocloc.chmod(0o755)
    allowed = os.pathsep.join(["/bin/sh", *tools.values()])
    local = offered("intel", monkeypatch, tmp_path, PATH=str(tmp_path), CLFARM_ALLOW_PATH=allowed)
    with contextlib.closing(Forkserver(os.environ)) as forkserver:
        made = build(Builder(forkserver, local, tmp_path, 2**32), scan(writes(1)), target="skl")
    assert [kernel.name for kernel in made.build.kernels] == ["k"]


def test_rocms_own_clang_is_found_through_its_links_and_offers_only_chips(tmp_path):
    system, llvm = here("amd"), tmp_path / "lib/llvm"
    bitcode = llvm / "lib/clang/19/lib/amdgcn/bitcode"
    shutil.copytree(system.readable[0], bitcode, copy_function=os.symlink)
    for unusable in ("10-1-generic", "9999"):
        (bitcode / f"oclc_isa_version_{unusable}.bc").touch()
    (tmp_path / "amdgcn").symlink_to(bitcode.parent)
    (tmp_path / "llvm").symlink_to(llvm)
    (llvm / "bin").mkdir()
    shutil.copy(system.executable, clang := llvm / "bin/clang")
    found = toolchains.named("amd").offline_compiler(os.environ | {"ROCM_PATH": str(tmp_path)})
    assert (found.executable, found.targets) == (str(clang), system.targets)
    assert "gfx1030" in found.targets


def test_a_spill_is_read_from_ze_info_if_it_is_there(tmp_path):
    if not shutil.which("as"):
        pytest.skip("needs an assembler")
    info = "kernels: [{name: k, execution_env: {grf_count: 128, spill_size: 4160}}, {name: old}]"
    section = f'.section .ze_info\n.ascii "{info}"\n'
    subprocess.run(["as", "-o", tmp_path / "zebin"], input=section.encode(), check=True)
    spilled = "warning: kernel {}  compiled SIMD8 allocated 128 regs and spilled around 10\n"
    log = spilled.format("k") + spilled.format("old")
    found = toolchains.named("intel").resources(log, (tmp_path / "zebin").read_bytes())
    assert (found["k"]["spill_bytes"], found["old"]["spill_bytes"]) == (4160, 320)
