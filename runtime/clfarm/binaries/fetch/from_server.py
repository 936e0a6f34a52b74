"""A server as the source of one program at a time, and waiting for what it has yet to build."""

import threading
import time
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from clfarm.binaries.binary_source import Claim, Item, Offer, UnavailableError
from clfarm.binaries.fetch.launch_report import LaunchReport
from clfarm.binaries.fetch.pause import Pause
from clfarm.binaries.fetch.remote import (
    Candidate,
    OrderedError,
    TimeLimits,
    WithdrawnError,
)
from clfarm.binaries.fetch.sender import Sender
from clfarm.binaries.fetch.wanted import WantedBinary
from clfarm.binaries.server.address import ServerAddress
from clfarm.binaries.server.connection import ServerConnection
from clfarm.binaries.server.downloads import download_binary, download_self_test
from clfarm.binaries.server.messages import LookupQuery, LookupReply, Match
from clfarm.deadline import Deadline
from clfarm.devices.family import Family, rules_of
from clfarm.errors import LimitError
from clfarm.programs.summary import Summary

_HOLD_SECONDS = 2.0
# One who would wait for a compile also waits for a server that has answered, and is now busy.
_BUSY_SECONDS = 15.0
# The server reads a binary whole from S3, to check it, before it sends a byte.
_S3_BYTES_PER_SECOND = 32 * 2**20
_MOST_LOOKUP_BYTES = 16 * 2**20
_MOST_SENDS = 3


class ServerRemote:
    def __init__(
        self, address: ServerAddress, limits: TimeLimits, application: str, pause: Pause
    ) -> None:
        self._connection, self._limits = ServerConnection(address), limits
        self.sender = Sender(self._connection, application, pause)
        self._finished = threading.Event()

    def finish(self) -> None:
        if not self._finished.is_set():
            self._finished.set()
            self.sender.finish(self._limits.patience)

    def candidates(self, wanted: WantedBinary) -> Iterator[Candidate]:
        program, may_send = wanted.snapshot.id, self.sender.may_send
        query = LookupQuery(program, wanted.here, wanted.known_family(), may_send, wanted.renewal)
        end = time.monotonic() + (0 if wanted.renewal else self._limits.wait)
        # Once more if the binary was replaced before its download, or its family was refused.
        for _ in range(2):
            matches = self._matches(wanted, query, end)
            yield from (self._candidate(wanted, match) for match in matches)
            if any(match.family for match in matches):
                query = replace(query, family="")

    def _matches(self, wanted: WantedBinary, query: LookupQuery, end: float) -> list[Match]:
        sends = 0
        while (reply := self._ask(query, end)).state != "built":
            if reply.state == "name-family" and query.family is None:
                query = replace(query, family=wanted.family())
                continue
            if reply.state not in ("send", "building") or not reply.target:
                lack = WithdrawnError if reply.state == "withdrawn" else UnavailableError
                raise lack(self.sender.problem if sends and self.sender.problem else reply.reason)
            if why := self.sender.refused.get(query.program):
                raise UnavailableError(why)
            if reply.state == "send":
                self.sender.send(wanted, reply.target)
                sends += 1
            left = end - time.monotonic()
            if left <= 0 or not reply.attended or self._finished.is_set():
                raise OrderedError(reply.reason, self._report(wanted, reply.target))
            may_send = self.sender.may_send and sends < _MOST_SENDS
            query = replace(query, wait=min(left, _HOLD_SECONDS), may_send=may_send)
        return list(reply.matches)

    def _ask(self, query: LookupQuery, end: float) -> LookupReply:
        while True:
            limits = {"deadline": self._deadline(query.wait), "most": _MOST_LOOKUP_BYTES}
            try:
                return self._connection.ask("/lookups", LookupReply, query, **limits)
            except LimitError:
                if time.monotonic() + 1 > end or self._finished.wait(1):
                    raise

    def _deadline(self, more: float = 0.0) -> Deadline:
        patience = self._limits.patience
        if self._connection.has_answered:
            patience = max(min(self._limits.wait, _BUSY_SECONDS), patience)
        return Deadline(patience + more, renewable=True)

    def _report(self, wanted: WantedBinary, target: str) -> LaunchReport | None:
        if not wanted.here.driver.specialises or not self.sender.may_send:
            return None
        report = LaunchReport(wanted, partial(self.sender.send, wanted, target))
        self.sender.before_finishing(report.add_chosen_sizes)
        return report

    def _candidate(self, wanted: WantedBinary, match: Match) -> Candidate:
        built_for, offer, program = match.built_for, match.offer, wanted.snapshot.id
        label = offer.label(wanted.name, Summary.of(wanted.snapshot))

        def deadline(size: int) -> Deadline:
            return self._deadline(size / _S3_BYTES_PER_SECOND)

        fetch = partial(download_binary, self._connection, built_for.id, program, offer, deadline)
        item, claim = Item(wanted.name, program, partial(Offer, label, fetch)), None
        if match.family and rules_of(built_for):
            self_test = partial(download_self_test, self._connection, built_for.id, deadline)
            claim = Claim(Family(match.family, built_for), self_test)
        return Candidate(built_for, item, claim, match.age)
