"""A program's files in a scratch folder, as one device's compiler needs them."""

from pathlib import Path
from typing import NamedTuple

from clfarm.programs.call_layout import lay_out_call
from clfarm.programs.portable_layout import Input, is_plain_path, lay_out
from clfarm.programs.snapshot import Snapshot
from clfarm.system import host
from clfarm_workers.builder import include_check
from clfarm_workers.builder.local_device import LocalDevice
from clfarm_workers.sandbox.native import system

SOURCES = "sources"
"""The part of a scratch folder that a child can read."""


class Layout(NamedTuple):
    scratch: Path
    input: Input
    include_checks: tuple[Input, ...]


def write(snapshot: Snapshot, local: LocalDevice, scratch: Path, subfolder: str = "") -> Layout:
    unnamed = local.driver.unnamed_source
    given = _lay_out(snapshot, scratch, Path(SOURCES, subfolder), unnamed)
    # An offline compiler's binary is never served, so it needs no check.
    if system.confines_files() or local.compiler or not include_check.is_needed(snapshot):
        return Layout(scratch, given, ())
    copy = Path("check", subfolder)
    checks = include_check.instrumented(_lay_out(snapshot, scratch, copy, unnamed), scratch / copy)
    return Layout(scratch, given, checks)


def _lay_out(snapshot: Snapshot, scratch: Path, place: Path, unnamed: str) -> Input:
    (folder := scratch / place).mkdir(parents=True)
    program = snapshot.program
    if program.call:
        texts = dict(zip((file.sha256 for file in program.files), snapshot.texts, strict=True))
        return lay_out_call(program.call, texts, folder, unnamed)
    # Drivers cannot be given every name, such as one with a space. This one starts at a
    # child's own folder, which the child leaves only for a call.
    alias = host.WORKING_FOLDER and f"{host.WORKING_FOLDER}../../{place.as_posix()}"
    return lay_out(snapshot, folder, "" if is_plain_path(str(folder)) else alias, unnamed)
