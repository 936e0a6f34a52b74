"""Building from source in the application, with the meaning that the source has on the farm."""

import contextlib
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyopencl as cl

from clfarm import pyopencl_private, settings
from clfarm.devices.build_logs import with_own_lines, with_user_paths
from clfarm.errors import InputError
from clfarm.programs import options
from clfarm.programs.portable_layout import Input, include_flag, lay_out
from clfarm.programs.reading import Source
from clfarm.programs.scan import scan_to_compile_here
from clfarm.programs.snapshot import Snapshot
from clfarm.text import decode, exact_bytes, is_unicode

_UNUSED_SECONDS = 7 * 86400
_SPIRV = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")


def compile_snapshot(
    context: cl.Context, devices: Sequence[cl.Device], snapshot: Snapshot
) -> cl.Program:
    """Build below PyOpenCL's cache, which can miss a header's change."""
    with _laid_out(snapshot) as given:
        program = pyopencl_private.from_source(context, given.source)
        try:
            pyopencl_private.build_with_log(program, given.options, devices)
        except cl.RuntimeError as error:
            message = with_user_paths(with_own_lines(str(error), snapshot.program), snapshot.paths)
            raise pyopencl_private.reworded(error, message) from None
    return program


def compile_refused(
    context: cl.Context, devices: Sequence[cl.Device], source: Source, words: list[str]
) -> cl.Program:
    """For a program that the farm would refuse. Its includes still mean what they would there."""
    as_given = functools.partial(compile_as_given, context, devices, source, words)
    try:
        snapshot = scan_to_compile_here(source, [*words, *options.forced()])
    except (InputError, OSError):
        return as_given()
    return unless_a_header_is_lacking(
        lambda: compile_snapshot(context, devices, snapshot), as_given
    )


def unless_a_header_is_lacking(
    build: Callable[[], cl.Program], as_given: Callable[[], cl.Program]
) -> cl.Program:
    """A driver may have a header that our search does not, such as its own `<stdbool.h>`."""
    try:
        return build()
    except cl.RuntimeError as error:
        if "file not found" in str(error):
            with contextlib.suppress(cl.Error):
                return as_given()
        raise


def compile_as_given(
    context: cl.Context,
    devices: Sequence[cl.Device],
    source: Source,
    words: list[str],
    make: Callable[[cl.Context, str | bytes], cl.Program] = pyopencl_private.from_source,
) -> cl.Program:
    """What PyOpenCL would do, less its cache."""
    data = source if isinstance(source, str | bytes) else Path(source).read_bytes()
    if isinstance(data, bytes) and data.startswith(_SPIRV):
        (program := cl.Program(context, data)).build(words, devices)
        return program
    parsed = options.parse(words)
    passed, prelude = options.for_driver(parsed.arguments)
    beside = [] if isinstance(source, str | bytes) else [os.path.dirname(os.path.abspath(source))]
    text = (prelude and f"{prelude}#line 1\n") + decode(data, keep_bytes=True)
    flags = [*passed, *map(include_flag, (*parsed.folders, *beside))]
    program = make(context, text if is_unicode(text) else exact_bytes(text))
    program.build(flags, devices, cache_dir=False)  # type: ignore[arg-type]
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
