"""The rest of `clfarm.build`, for when no manifest gives a hit: scan, look up, compile."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pyopencl as cl

from clfarm import pyopencl_private, served_program
from clfarm.binaries.binary import Binary, Label
from clfarm.binaries.loading import read_interface
from clfarm.binaries.lookup import Answer, look_up
from clfarm.binaries.lookup_log import Lookup, Miss, report
from clfarm.binaries.serving import serve
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError
from clfarm.hashing import sha256
from clfarm.programs import options as build_options
from clfarm.programs.reading import TEXT_NAME, Source
from clfarm.programs.scan import scan
from clfarm.programs.snapshot import Snapshot
from clfarm.programs.summary import Summary, first_kernel


def obtain(
    context: cl.Context,
    devices: Sequence[cl.Device],
    source: Source,
    words: list[str],
    lock: Path | None,
    on_lookups: Callable[[Snapshot | None, Sequence[Lookup]], None] = lambda *_: None,
) -> cl.Program:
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
    fingerprints = list(map(Fingerprint.of_device, devices))
    installed: list[Answer | None] = [None] * len(devices)
    if snapshot.ignored_case:
        from clfarm.binaries.earlier_id import stored_earlier

        if earlier := stored_earlier(name, source, arguments, fingerprints, lock):
            snapshot, installed = earlier
    answers = [
        answer or look_up(name, snapshot, fingerprint, os.environ, lock=lock)
        for answer, fingerprint in zip(installed, fingerprints, strict=True)
    ]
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


def with_public_api(
    context: cl.Context, source: Source, words: list[str], why: Exception
) -> cl.Program:
    """A miss on every device, built through PyOpenCL's public API alone."""
    report(_unsupported(source, context.devices, why))
    from clfarm.binaries.from_source import compile_as_given

    return compile_as_given(context, context.devices, source, words, cl.Program)


def _load(
    context: cl.Context,
    devices: Sequence[cl.Device],
    snapshot: Snapshot,
    fingerprint: Fingerprint,
    hits: Sequence[Answer],
) -> cl.Program:
    text, arguments = snapshot.texts[0], snapshot.program.options
    return serve(context, devices, hits, fingerprint.driver, text, arguments)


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
