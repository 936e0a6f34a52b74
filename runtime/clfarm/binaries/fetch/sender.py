"""Sending programs to the farm, while the application goes on."""

import os
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from clfarm.binaries.fetch.pause import Pause
from clfarm.binaries.fetch.wanted import WantedBinary
from clfarm.binaries.fetch.warning import warn_once
from clfarm.binaries.server.connection import ServerConnection
from clfarm.binaries.server.messages import (
    LONGEST_NAME,
    LookupQuery,
    LookupReply,
    ProgramOrder,
    ProgramOrders,
    Receipt,
    Upload,
)
from clfarm.errors import ClfarmError, InputError, TooLargeError
from clfarm.programs.sizes import Sizes
from clfarm.text import storable

# The second is for what is left at the end. Python may refuse to start a thread by then.
_THREADS = 2
_REST_SECONDS = 60.0
_BATCH_BYTES = 16 * 2**20


class _Unsent(NamedTuple):
    wanted: WantedBinary
    order: ProgramOrder
    due: float


class Sender:
    def __init__(self, connection: ServerConnection, application: str, pause: Pause) -> None:
        self._connection, self._application, self._pause = connection, application, pause
        self._changed = threading.Condition()
        self._unsent: dict[tuple[str, str], _Unsent] = {}
        self._last_steps: list[Callable[[], None]] = []
        self._started, self._sending, self._rest_until = False, 0, 0.0
        self.problem = ""
        """Why the last request failed."""
        self.refused: dict[str, str] = {}
        """Why the server will never take a program, by its id."""

    @property
    def may_send(self) -> bool:
        submits = self._connection.address.token.scope == "submit"
        return submits and time.monotonic() >= self._rest_until

    def send(
        self, wanted: WantedBinary, target: str, sizes: Sizes | None = None, delay: float = 0.0
    ) -> None:
        """This returns at once. It replaces an unsent order of the program, and keeps its time."""
        if not self.may_send or wanted.snapshot.id in self.refused:
            return
        # No kernel has been launched yet, so the farm may leave out one that PoCL never finishes.
        sizes = sizes or Sizes(observed=wanted.here.driver.specialises)
        order = ProgramOrder(_name(wanted.name), wanted.snapshot.id, target, sizes)
        with self._changed:
            self._start()
            due, place = time.monotonic() + delay, (order.program, target)
            if earlier := self._unsent.get(place):
                due = min(due, earlier.due)
            self._unsent[place] = _Unsent(wanted, order, due)
            self._changed.notify_all()

    def before_finishing(self, step: Callable[[], None]) -> None:
        with self._changed:
            self._start()
            self._last_steps.append(step)

    def finish(self, patience: float) -> None:
        """Send all that is left. The server goes on with a request that outlasts our patience."""
        for step in self._last_steps:
            step()
        with self._changed:
            self._unsent = {place: one._replace(due=0.0) for place, one in self._unsent.items()}
            self._changed.notify_all()
            done = self._changed.wait_for(lambda: not self._unsent and not self._sending, patience)
        if not done and not self._connection.has_answered:
            self._pause.start(f"{self._connection.address.url} does not answer")

    def _start(self) -> None:
        if not self._started:
            self._started = True
            for _ in range(_THREADS):
                threading.Thread(target=self._work, name="clfarm sender", daemon=True).start()

    def _work(self) -> None:
        while True:
            batch = self._next_batch()
            try:
                self._post_what_is_taken(batch)
            except Exception as error:
                self.problem = str(error) if isinstance(error, ClfarmError) else repr(error)
                self._rest_until = time.monotonic() + _REST_SECONDS
                warn_once(f"the farm did not take a program: {self.problem}")
                if not self._connection.has_answered:
                    self._pause.start(self.problem)
            with self._changed:
                self._sending -= 1
                self._changed.notify_all()

    def _next_batch(self) -> list[_Unsent]:
        with self._changed:
            while True:
                now, batch, size = time.monotonic(), list[_Unsent](), 0
                for place, one in list(self._unsent.items()):
                    if one.due <= now:
                        size += sum(map(len, one.wanted.snapshot.texts))
                        if not batch or size <= _BATCH_BYTES:
                            batch.append(self._unsent.pop(place))
                if batch:
                    self._sending += 1
                    return batch
                self._changed.wait(
                    min((one.due - now for one in self._unsent.values()), default=None)
                )

    def _post_what_is_taken(self, batch: list[_Unsent]) -> None:
        """A program that the server refuses must not keep the others from the farm."""
        try:
            self._post(batch)
        except (TooLargeError, InputError) as error:
            if len(batch) > 1:
                for one in batch:
                    self._post_what_is_taken([one])
                return
            self.refused[batch[0].order.program] = str(error)
            warn_once(f"the farm did not take {batch[0].order.name}: {error}")

    def _post(self, batch: list[_Unsent]) -> None:
        if not self._connection.has_answered:
            # Sources go only to a server that has shown that it holds the token's key.
            first = batch[0].wanted
            query = LookupQuery(first.snapshot.id, first.here, first.known_family(), renewal=True)
            self._connection.ask("/lookups", LookupReply, query)
        # Where the files lie on this machine is none of the farm's business.
        snapshots = (
            one._replace(paths=tuple(map(os.path.basename, one.paths)), notes=())
            for one in (unsent.wanted.snapshot for unsent in batch)
        )
        orders = [one.order for one in batch]
        body = ProgramOrders(_name(self._application), orders, Upload.of(snapshots))
        self._connection.ask("/programs", Receipt, body)


def _name(text: str) -> str:
    return storable(text)[:LONGEST_NAME] or "application"
