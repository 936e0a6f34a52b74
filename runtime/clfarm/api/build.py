"""`clfarm.build`: a built program, from installed binaries wherever they fit."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyopencl as cl

from clfarm import settings
from clfarm.binaries import miss_cache
from clfarm.binaries.binary import Binary
from clfarm.binaries.folder import Folder
from clfarm.binaries.lookup import Answer, Lookup, look_up, report
from clfarm.devices.fingerprint import Fingerprint, Identity
from clfarm.errors import InputError
from clfarm.programs import options as build_options
from clfarm.programs.scan import TEXT_NAME, Source, scan
from clfarm.programs.snapshot import Snapshot
from clfarm.programs.summary import first_kernel

if TYPE_CHECKING:
    from clfarm.intercept.library import OnLookups

Options = str | Sequence[str] | None
# As in clfarm.intercept.hook.wire, which is not imported outside `clfarm run`.
_RUN_SOCKET = "CLFARM_RUN_SOCKET"


class _Rebuildable(cl.Program):
    """Drivers abort or keep the old code when a program made from a binary is built again.

    So a second `build()` starts from the source, as the first did.
    """

    def __init__(self, context: cl.Context, source: Source) -> None:
        super().__init__(context, "")
        self._clfarm_source = source

    def build(
        self,
        options: Options = None,
        devices: Sequence[cl.Device] | None = None,
        cache_dir: str | None = None,
    ) -> _Rebuildable:
        context = self._context
        devices = devices or context.devices
        obtain = functools.partial(_obtain, context, devices, self._clfarm_source, options)
        if os.environ.get(_RUN_SOCKET):
            from clfarm.intercept.library import reported

            self._prg = reported(devices, obtain)
        else:
            self._prg = obtain(lambda snapshot, lookups: None)
        return self


def build(context: cl.Context, source: Source, options: Options = None) -> cl.Program:
    """Build a program for a context's devices, compiling only where no installed binary fits.

    `source` is text, bytes or a path. `options` is text, or a list with one argument per item.
    A compile error raises `pyopencl.RuntimeError`, as it does without clfarm.
    """
    return _Rebuildable(context, source).build(options)


def _obtain(
    context: cl.Context,
    devices: Sequence[cl.Device],
    source: Source,
    options: Options,
    on_lookups: OnLookups,
) -> cl._cl._Program:
    words = build_options.split(options)
    forced = build_options.forced()
    try:
        snapshot = scan(source, [*words, *forced])
    except (InputError, OSError) as error:
        if not isinstance(source, str | bytes) and not os.path.isfile(source):
            raise
        name = TEXT_NAME if isinstance(source, str | bytes) else Path(source).stem
        lookups = [Lookup(name, False, str(error), device.name) for device in devices]
        on_lookups(None, lookups)
        report(lookups)
        from clfarm.binaries.from_source import compile_refused

        return compile_refused(context, devices, source, words)
    if isinstance(source, str | bytes):
        name = first_kernel(snapshot.texts[0]) or TEXT_NAME
    else:
        name = Path(source).stem
    fingerprints = [Fingerprint.of(Identity.of(device), os.environ) for device in devices]
    answers = [_answer(name, snapshot, fingerprint, bool(forced)) for fingerprint in fingerprints]
    program = None
    if binaries := [answer.binary for answer in answers if answer.binary]:
        hits = [index for index, answer in enumerate(answers) if answer.binary]
        try:
            program = load(context, [devices[i] for i in hits], binaries, fingerprints[0], words)
        except cl.Error as error:
            reason = f"the driver refused the installed binary: {str(error).splitlines()[0]}"
            answers = [answer.refused(reason) if answer.binary else answer for answer in answers]
    lookups = [answer.lookup for answer in answers]
    on_lookups(snapshot, lookups)
    report(lookups)
    if program is not None and len(binaries) == len(devices):
        return program
    from clfarm.binaries.from_source import compile_as_given, unless_a_header_is_lacking

    return unless_a_header_is_lacking(
        lambda: _compile_misses(context, devices, name, snapshot, fingerprints, answers),
        lambda: compile_as_given(context, devices, source, words),
    )


def _answer(name: str, snapshot: Snapshot, fingerprint: Fingerprint, forced: bool) -> Answer:
    try:
        answer = look_up(name, snapshot, fingerprint, Folder.searched())
    except InputError as error:
        return Answer(Lookup(name, False, str(error), fingerprint.device, snapshot.id))
    if answer.binary:
        return answer
    if forced:
        answer = answer.refused(f"{answer.lookup.reason} ({build_options.FORCED} is set)")
    if miss_cache.applies(snapshot, fingerprint) and not settings.enabled("require_prebuilt"):
        return miss_cache.recall(answer, snapshot, fingerprint)
    return answer


def load(
    context: cl.Context,
    devices: Sequence[cl.Device],
    binaries: Sequence[Binary],
    fingerprint: Fingerprint,
    options: Sequence[str] = (),
) -> cl._cl._Program:
    """Hand checked binaries to their driver. A context's devices all have the same one."""
    for binary in binaries:
        if binary.extras:
            fingerprint.driver.prepare(binary.extras, os.environ)
    program = cl._cl._Program(context, list(devices), [binary.code for binary in binaries])
    # PoCL 3.1 hides a kernel's arguments unless the binary is loaded with this option too.
    again = "".join({"-cl-kernel-arg-info"} & {*options})
    program._build(options=again.encode(), devices=list(devices))
    return program


def _compile_misses(
    context: cl.Context,
    devices: Sequence[cl.Device],
    name: str,
    snapshot: Snapshot,
    fingerprints: Sequence[Fingerprint],
    answers: Sequence[Answer],
) -> cl._cl._Program:
    """One program cannot mix source and binaries, so partial hits are joined as binaries."""
    from clfarm.binaries.from_source import compile_snapshot

    binaries = [answer.binary for answer in answers]
    missed = [index for index, binary in enumerate(binaries) if binary is None]
    partial = len(missed) < len(devices)
    lacking = [devices[index] for index in missed]
    start = time.perf_counter()
    program = compile_snapshot(cl.Context(lacking) if partial else context, lacking, snapshot)
    seconds = time.perf_counter() - start
    keeping = miss_cache.applies(snapshot, fingerprints[0])
    if not partial and not keeping:
        return program
    try:
        built = cl.Program(program)
        made = dict(zip(built.devices, built.binaries, strict=True))
        for index in missed:
            binaries[index] = Binary(code := bytes(made[devices[index]]))
            if keeping and code:
                miss_cache.keep(name, snapshot, fingerprints[index], code, seconds)
        if partial:
            joined = list(filter(None, binaries))
            return load(context, devices, joined, fingerprints[0], snapshot.program.options)
    except cl.Error:
        if partial:
            return compile_snapshot(context, devices, snapshot)
    return program
