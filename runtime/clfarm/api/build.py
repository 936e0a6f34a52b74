"""`clfarm.build`: a built program, from installed binaries wherever they fit.

Importing takes most of a hit's time, so what only a miss needs is imported at the miss. The modules
that a hit does import define few classes, and compile no regular expression that it does not use.
"""

import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import pyopencl as cl

from clfarm import pyopencl_private
from clfarm.binaries.lookup import look_up_installed
from clfarm.binaries.lookup_log import report
from clfarm.binaries.manifest_lookup import matching_programs
from clfarm.binaries.serving import serve
from clfarm.devices.fingerprint import Fingerprint
from clfarm.programs import options as build_options
from clfarm.programs.reading import Source

GivenOptions = str | Sequence[str] | None
# As in clfarm.intercept.hook.wire, which is not imported outside `clfarm run`.
_RUN_SOCKET = "CLFARM_RUN_SOCKET"


class _Rebuildable(cl.Program):
    """Drivers abort or keep the old code when a program made from a binary is built again.

    So a second `build()` starts from the source, as the first did.
    """

    def __init__(self, context: cl.Context, source: Source, lock: Path | None) -> None:
        super().__init__(context, "")
        self._clfarm_origin = context, source, lock

    def build(
        self,
        options: GivenOptions = None,
        devices: Sequence[cl.Device] | None = None,
        cache_dir: str | None = None,
    ) -> Self:
        context, source, lock = self._clfarm_origin
        devices = devices or context.devices
        words = build_options.split(options)
        # A recording needs the whole program, which only a scan gives.
        under_run = bool(os.environ.get(_RUN_SOCKET))
        program = None if under_run else _without_scan(context, devices, source, words)
        if program is None:
            from clfarm.api import scanned_build

            obtain = functools.partial(scanned_build.obtain, context, devices, source, words, lock)
            if under_run:
                from clfarm.intercept.api_build import reported

                obtain = functools.partial(reported, devices, obtain)
            program = obtain()
        pyopencl_private.adopt(self, program)
        return self


def build(
    context: cl.Context,
    source: Source,
    options: GivenOptions = None,
    lock: str | os.PathLike[str] | None = None,
) -> cl.Program:
    """Build a program for a context's devices, compiling only where no installed binary fits.

    `source` is text, bytes or a path. `options` is text, or a list with one argument per item.
    `lock` names a release, which is asked for a binary that is not installed.
    A compile error raises `pyopencl.RuntimeError`, as it does without clfarm.
    """
    try:
        pyopencl_private.check()
        return _Rebuildable(context, source, Path(lock) if lock else None).build(options)
    except pyopencl_private.UnknownPyOpenCLError as error:
        why = error
    from clfarm.api.scanned_build import with_public_api

    return with_public_api(context, source, build_options.split(options), why)


def _without_scan(
    context: cl.Context, devices: Sequence[cl.Device], source: Source, words: list[str]
) -> cl.Program | None:
    """Only a hit on every device. Anything else is for the scan to explain."""
    fingerprints = list(map(Fingerprint.of_device, devices))
    if any(one.adds_options for one in fingerprints):
        return None
    driver = fingerprints[0].driver
    name = None if isinstance(source, str | bytes) else Path(source).stem
    for match in matching_programs(source, [*words, *build_options.forced()]):
        answers = (look_up_installed(name, match, one, os.environ) for one in fingerprints)
        if len(hits := list(filter(None, answers))) == len(devices):
            with contextlib.suppress(cl.Error):
                program = serve(context, devices, hits, driver, match.text, match.arguments)
                report([hit.lookup for hit in hits])
                return program
    return None
