"""The dispatcher: every decision about an application's builds. hook/wire.py lists the messages."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING

from clfarm.binaries.lookup_log import Lookup, report
from clfarm.devices import drivers
from clfarm.errors import NotPrebuiltError
from clfarm.intercept.build_call import DEVICE_FIELDS, BuildCall, Devices
from clfarm.intercept.built_programs import BuiltPrograms
from clfarm.intercept.hook.kernel_info import pack
from clfarm.intercept.hook.wire import EARLIER_DEVICE_FIELDS
from clfarm.intercept.stats import Stats
from clfarm.programs.program import File, Program
from clfarm.programs.snapshot import Snapshot

if TYPE_CHECKING:
    from clfarm.intercept.recorder import Recorder

Message = list[bytes]
Conversation = Generator[Message, Message, Message]
"""Yields each reply and is sent the next message; returns the last reply."""


class Dispatcher:
    """Any number of threads may hold conversations at once."""

    def __init__(self, stats: Stats | None = None, recorder: Recorder | None = None) -> None:
        self._stats = stats
        self._built = BuiltPrograms(stats, recorder) if stats else None
        self._in_python: set[tuple[int, bytes]] = set()
        self._compiled: dict[bytes, Snapshot] = {}
        """Objects and libraries, by the token that a link will name them with."""

    def converse(self, pid: int, opening: Message, *, earlier: bool = False) -> Conversation:
        """`earlier` is for an application that ships with an earlier release."""
        kind, *fields = opening
        # A call that Python has asked about reaches the layer too, on the same thread.
        if kind in (b"layer", b"taken", b"copy") and (pid, fields[0]) in self._in_python:
            return [b"ignore"]
        if kind == b"layer":
            return (yield from self._serve(pid, BuildCall.read(fields[1:], self._compiled)))
        if kind == b"hook":
            with self._python_builds(pid, fields[0]):
                return (yield from self._serve(pid, BuildCall.read(fields[1:], self._compiled)))
        if not self._stats or not self._built:
            return [b"done"]
        if kind == b"library":
            with self._python_builds(pid, fields[0]):
                width = EARLIER_DEVICE_FIELDS if earlier else DEVICE_FIELDS
                self._add_api_build(pid, (yield [b"compile"]), width)
        elif kind == b"launch":
            if not self._built.launched((pid, fields[0]), *(f.decode() for f in fields[1:])):
                return [b"enough"]
        elif kind == b"taken":
            handle, *codes = yield [b"send"]
            self._built.taken((pid, handle), codes)
        elif kind == b"copy":
            yield from _copy(pid, self._built)
        elif kind == b"pass":
            self._stats.passed.append(fields[0].decode())
        elif kind == b"started":
            self._stats.loaded_opencl = True
        return [b"done"]

    def finish(self) -> None:
        """The run has ended."""
        if self._built:
            self._built.finish()

    @contextlib.contextmanager
    def _python_builds(self, pid: int, thread: bytes) -> Iterator[None]:
        self._in_python.add((pid, thread))
        try:
            yield
        finally:
            self._in_python.discard((pid, thread))

    def _serve(self, pid: int, call: BuildCall) -> Conversation:
        answers, token = call.answers(), self._token(call.snapshot)
        outcome, detail = b"", b""
        lookups: list[Lookup] = []
        try:
            environ, driver = call.devices.environ, call.devices.driver
            hits = [
                (a.log.encode(), a.binary.code, driver.unpacked(a.generic_code, environ))
                for a in answers
                if a.binary
            ]
            if hits:
                fields = (field for hit in hits for field in hit)
                outcome, detail = yield [b"load", token, pack(answers[0].interface), *fields]
            if outcome == b"rejected":
                answers = [one.rejected(detail.decode(errors="replace")) for one in answers]
            lookups = [answer.lookup for answer in answers]
            if self._stats:
                self._stats.lookups.extend(lookups)
            try:
                report(lookups)
            except NotPrebuiltError as error:
                return [b"refuse", str(error).encode(errors="replace")]
            if outcome != b"loaded":
                outcome, detail = yield [b"compile", token]
            return [b"done"]
        finally:
            # Also for an application that was stopped in the middle of a long compile.
            reports = [answer.report for answer in answers if answer.report]
            if self._built:
                self._built.add((pid, detail), call, outcome, lookups, token, reports)
                self._built.taken((pid, detail), [a.binary.code for a in answers if a.binary])
            elif reports and outcome in (b"built", b"loaded"):
                # With no run, the application is this process.
                from clfarm.intercept.own_launches import watch

                watch(int(detail), reports)

    def _token(self, snapshot: Snapshot | None) -> bytes:
        if not snapshot or not snapshot.program.call or snapshot.program.call.executable:
            return b""
        self._compiled[snapshot.id.encode()] = snapshot
        return snapshot.id.encode()

    def _add_api_build(self, pid: int, fields: Sequence[bytes], width: int) -> None:
        outcome, handle, environment, listed, described, *identities = fields
        # Earlier releases send less than the seven fields, the kind and the other details.
        lookups = [
            Lookup(*one[:7]).with_details(**dict(zip(Lookup.DETAILS, one[7:], strict=False)))
            for one in json.loads(listed)
        ]
        if self._stats and self._built and lookups:
            self._stats.lookups.extend(lookups)
            snapshot = _snapshot(described) if described else None
            devices = Devices.read(environment, identities, width)
            call = BuildCall(lookups[0].name, devices, snapshot, lookups[0].reason or "")
            self._built.add((pid, handle), call, outcome, lookups)


def _copy(pid: int, built: BuiltPrograms) -> Generator[Message, Message, None]:
    environment, platform, *codes = yield [b"send"]
    driver = drivers.recognise(platform.decode(errors="replace"))
    original, generic_codes = built.original(driver, codes), [b""] * len(codes)
    if original and original.generic:
        environ = Devices.read(environment, ()).environ
        generic_codes = [driver.with_generic_code(code, environ) or b"" for code in codes]
    [handle] = yield [b"load", original.token if original else b"", *generic_codes]
    built.copied((pid, handle), original)


def _snapshot(described: bytes) -> Snapshot:
    identity, (options, files, search, scopes, *later), texts, paths, *_ = json.loads(described)
    graph = tuple(File(digest, tuple(includes), scope) for digest, includes, scope in files)
    version, names, *_ = later or (1, ())
    program = Program(tuple(options), graph, search, tuple(scopes), version, tuple(names))
    return Snapshot(identity, program, tuple(texts), tuple(paths))
