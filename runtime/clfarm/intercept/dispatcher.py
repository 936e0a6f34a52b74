"""The dispatcher: every decision about an application's builds. hook/wire.py lists the messages."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING

from clfarm.binaries.lookup_log import Lookup, report
from clfarm.errors import NotPrebuiltError
from clfarm.intercept.build_call import BuildCall, Devices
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
        self._recorder = recorder
        self._in_python: set[tuple[int, bytes]] = set()

    def converse(self, pid: int, opening: Message) -> Conversation:
        kind, *fields = opening
        if kind == b"launch":
            if self._recorder:
                self._recorder.launched((pid, fields[0]), *(f.decode() for f in fields[1:]))
        elif kind == b"pass":
            if self._stats:
                self._stats.passed.append(fields[0].decode())
        elif kind == b"layer":
            # A build that Python has asked about reaches the layer too, on the same thread.
            if (pid, fields[0]) in self._in_python:
                return [b"ignore"]
            return (yield from self._serve(pid, BuildCall.read(fields[1:])))
        elif kind == b"hook":
            with self._python_builds(pid, fields[0]):
                return (yield from self._serve(pid, BuildCall.read(fields[1:])))
        elif kind == b"library":
            with self._python_builds(pid, fields[0]):
                self._hear(pid, (yield [b"compile"]))
        return [b"done"]

    @contextlib.contextmanager
    def _python_builds(self, pid: int, thread: bytes) -> Iterator[None]:
        self._in_python.add((pid, thread))
        try:
            yield
        finally:
            self._in_python.discard((pid, thread))

    def _serve(self, pid: int, call: BuildCall) -> Conversation:
        answers = call.answers()
        outcome, detail = b"", b""
        try:
            if pairs := [(a.log.encode(), a.binary.code) for a in answers if a.binary]:
                fields = (field for pair in pairs for field in pair)
                outcome, detail = yield [b"load", call.load_options.encode(), *fields]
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
                outcome, detail = yield [b"compile"]
            return [b"done"]
        finally:
            # Also for an application that was stopped in the middle of a long compile.
            if self._recorder:
                self._recorder.built((pid, detail), call, outcome)

    def _hear(self, pid: int, told: Sequence[bytes]) -> None:
        outcome, handle, environment, listed, described, *identities = told
        # The first release sends no kind.
        lookups = [Lookup(*one[:7]).of_kind((*one, None)[7]) for one in json.loads(listed)]
        if self._stats:
            self._stats.lookups.extend(lookups)
        if self._recorder and lookups:
            snapshot = _snapshot(described) if described else None
            devices = Devices.read(environment, identities)
            call = BuildCall(lookups[0].name, devices, snapshot, lookups[0].reason or "")
            self._recorder.built((pid, handle), call, outcome)


def _snapshot(described: bytes) -> Snapshot:
    identity, (options, files, search, scopes), texts, paths, _ = json.loads(described)
    graph = tuple(File(digest, tuple(includes), scope) for digest, includes, scope in files)
    program = Program(tuple(options), graph, search, tuple(scopes))
    return Snapshot(identity, program, tuple(texts), tuple(paths))
