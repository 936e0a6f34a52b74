"""Building from source in the application, with the meaning that the source has on the farm."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyopencl as cl

from clfarm import settings
from clfarm.errors import InputError
from clfarm.programs.snapshot import Input, Snapshot, lay_out, with_user_paths

_UNUSED_SECONDS = 7 * 86400


def compile_snapshot(
    context: cl.Context, devices: Sequence[cl.Device], snapshot: Snapshot, more: Sequence[str]
) -> cl._cl._Program:
    """Build below PyOpenCL's cache, which can miss a header's change.

    `more` holds the application's own `-I` flags, for a name that widening did not foresee.
    """
    with _laid_out(snapshot) as (source, arguments):
        program = cl._cl._Program(context, source)
        if snapshot.program.widened:
            arguments += more
        try:
            program.build(" ".join(arguments).encode(), list(devices))
        except cl.RuntimeError as error:
            message = with_user_paths(str(error), snapshot.paths)
            record = cl._cl._ErrorRecord(msg=message, code=error.code, routine=error.routine)
            raise cl.RuntimeError(record) from None
    return program


@contextlib.contextmanager
def _laid_out(snapshot: Snapshot) -> Iterator[Input]:
    """The same folder every time if possible, since a driver's cache key holds its name."""
    laid = None
    if not snapshot.needs_folder:
        laid = lay_out(snapshot, Path())
    else:
        with contextlib.suppress(OSError, InputError):
            folder = settings.home() / "sources" / snapshot.id
            if not set('"\n') & set(str(folder)):
                laid = lay_out(snapshot, folder)
                os.utime(folder)
                _drop_unused(folder.parent)
    if laid:
        yield laid
        return
    with tempfile.TemporaryDirectory(prefix="clfarm-", ignore_cleanup_errors=True) as scratch:
        yield lay_out(snapshot, Path(scratch))


def _drop_unused(sources: Path) -> None:
    for entry in list(os.scandir(sources)):
        if entry.stat().st_mtime < time.time() - _UNUSED_SECONDS:
            shutil.rmtree(entry.path, ignore_errors=True)
