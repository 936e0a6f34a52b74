"""`clfarm.build`: a built program, from installed binaries wherever they fit."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import pyopencl as cl

from clfarm import pyopencl_private, served_program
from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.loading import prepare, read_interface
from clfarm.binaries.lookup import Answer, look_up, look_up_installed
from clfarm.binaries.lookup_log import Lookup, Miss, report
from clfarm.binaries.manifest_lookup import matching_programs
from clfarm.devices.fingerprint import Fingerprint, Identity
from clfarm.errors import InputError
from clfarm.programs import options as build_options
from clfarm.programs.program import sha256
from clfarm.programs.reading import TEXT_NAME, Source
from clfarm.programs.snapshot import Snapshot
from clfarm.programs.summary import Summary, first_kernel
from clfarm.text import storable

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
        obtain = functools.partial(_obtain, context, devices, source, words, lock)
        if os.environ.get(_RUN_SOCKET):
            # A recording needs the whole program, which only a scan gives.
            from clfarm.intercept.api_build import reported

            pyopencl_private.adopt(self, reported(devices, obtain))
        else:
            program = _without_scan(context, devices, source, words)
            pyopencl_private.adopt(self, program or obtain(lambda snapshot, lookups: None))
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
        report(_unsupported(source, context.devices, error))
    from clfarm.binaries.from_source import compile_as_given

    words = build_options.split(options)
    return compile_as_given(context, context.devices, source, words, cl.Program)


def _without_scan(
    context: cl.Context, devices: Sequence[cl.Device], source: Source, words: list[str]
) -> cl.Program | None:
    """Only a hit on every device. Anything else is for the scan to explain."""
    fingerprints = _fingerprints(devices)
    if any(one.adds_options for one in fingerprints):
        return None
    for snapshot in matching_programs(source, [*words, *build_options.forced()]):
        name = _name(source, snapshot.texts[0])
        answers = (look_up_installed(name, snapshot, one, os.environ) for one in fingerprints)
        if len(hits := list(filter(None, answers))) == len(devices):
            with contextlib.suppress(cl.Error):
                program = _load(context, devices, snapshot, fingerprints[0], hits)
                report([hit.lookup for hit in hits])
                return program
    return None


def _obtain(
    context: cl.Context,
    devices: Sequence[cl.Device],
    source: Source,
    words: list[str],
    lock: Path | None,
    on_lookups: Callable[[Snapshot | None, Sequence[Lookup]], None],
) -> cl.Program:
    from clfarm.programs.scan import scan

    try:
        snapshot = scan(source, arguments := [*words, *build_options.forced()])
    except (InputError, OSError) as error:
        if not isinstance(source, str | bytes) and not os.path.isfile(source):
            raise
        lookups = _unsupported(source, devices, error)
        on_lookups(None, lookups)
        report(lookups)
        from clfarm.binaries.from_source import compile_refused

        return compile_refused(context, devices, source, words)
    name = _name(source, snapshot.texts[0])
    fingerprints = _fingerprints(devices)
    if snapshot.ignored_case:
        from clfarm.binaries.earlier_id import stored_earlier

        snapshot = stored_earlier(source, arguments, fingerprints, lock) or snapshot
    answers = [look_up(name, snapshot, one, os.environ, lock=lock) for one in fingerprints]
    program = None
    if hits := [answer for answer in answers if answer.binary]:
        served = [device for device, answer in zip(devices, answers, strict=True) if answer.binary]
        try:
            program = _load(context, served, snapshot, fingerprints[0], hits)
        except cl.Error as error:
            answers = [answer.rejected(str(error)) for answer in answers]
    lookups = [answer.lookup for answer in answers]
    on_lookups(snapshot, lookups)
    report(lookups)
    if program is None or len(hits) < len(devices):
        from clfarm.binaries.from_source import compile_as_given, unless_a_header_is_lacking

        program = unless_a_header_is_lacking(
            lambda: _compile_misses(context, devices, snapshot, fingerprints, answers),
            lambda: compile_as_given(context, devices, source, words),
        )
    if reports := [answer.report for answer in answers if answer.report]:
        from clfarm.intercept.own_launches import watch

        watch(pyopencl_private.handle_of(program), reports)
    return program


def _load(
    context: cl.Context,
    devices: Sequence[cl.Device],
    snapshot: Snapshot,
    fingerprint: Fingerprint,
    hits: Sequence[Answer],
) -> cl.Program:
    codes = prepare([hit.binary for hit in hits if hit.binary], fingerprint.driver)
    source, logs = storable(snapshot.texts[0]), [hit.log for hit in hits]
    built = served_program.SourceBuild(source, snapshot.load_options, logs, hits[0].interface)
    return served_program.serve(context, devices, codes, [hit.generic_code for hit in hits], built)


def _fingerprints(devices: Sequence[cl.Device]) -> list[Fingerprint]:
    return [Fingerprint.of(Identity.of(device), os.environ) for device in devices]


def _name(source: Source, text: str = "") -> str:
    return first_kernel(text) or TEXT_NAME if isinstance(source, str | bytes) else Path(source).stem


def _unsupported(source: Source, devices: Sequence[cl.Device], why: Exception) -> list[Lookup]:
    miss = Miss("unsupported", str(why))
    return [Answer.missed(_name(source), device.name, miss).lookup for device in devices]


def _compile_misses(
    context: cl.Context,
    devices: Sequence[cl.Device],
    snapshot: Snapshot,
    fingerprints: Sequence[Fingerprint],
    answers: Sequence[Answer],
) -> cl.Program:
    """One program cannot mix source and binaries, so partial hits are joined as binaries."""
    from clfarm.binaries import miss_cache
    from clfarm.binaries.from_source import compile_snapshot
    from clfarm.devices.build_logs import with_own_lines, with_user_paths

    answers = list(answers)
    missed = [index for index, answer in enumerate(answers) if answer.binary is None]
    partial = len(missed) < len(devices)
    lacking = [devices[index] for index in missed]
    start = time.perf_counter()
    program = compile_snapshot(cl.Context(lacking) if partial else context, lacking, snapshot)
    seconds = time.perf_counter() - start
    served_program.forget(program)
    keeping = miss_cache.applies(snapshot, fingerprints[0])
    if not partial and not keeping:
        return program
    try:
        made = dict(zip(program.devices, program.binaries, strict=True))
        interface = read_interface(program)
        for index in missed:
            code, lookup = bytes(made[devices[index]]), answers[index].lookup
            log = program.get_build_info(devices[index], cl.program_build_info.LOG)  # type: ignore[no-untyped-call]
            log = with_user_paths(with_own_lines(log, snapshot.program), snapshot.paths)
            answers[index] = Answer(lookup, Binary(code), log, interface)
            if keeping and code:
                label = Label(lookup.name, Summary.of(snapshot), seconds, sha256(code), log=log)
                label = label._replace(interface=interface)
                miss_cache.keep(snapshot, fingerprints[index], label, code)
        if partial:
            return _load(context, devices, snapshot, fingerprints[0], answers)
    except cl.Error:
        if partial:
            return compile_snapshot(context, devices, snapshot)
    return program
