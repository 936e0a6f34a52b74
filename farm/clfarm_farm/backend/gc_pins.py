"""Keeping gc away from what a submitter or a worker is about to rely on.

S3 has no conditional delete, so the two sides agree in Redis. A writer holds a hash before it
looks for the object, and until its job or build is recorded. The collector deletes only what it
has seized, and cannot seize what was held at any time during its pass.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Self

from clfarm.errors import FarmError
from clfarm_farm.backend.database import Database, batches

# These matter only if the process dies.
_HOLD_MS = 3_600_000
_TURN_MS = 60_000


class GcPins:
    def __init__(self, database: Database) -> None:
        self._database, self._token = database, os.urandom(8).hex()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(FarmError):
            self._database.script("let_go", self._token)

    def add(self, hashes: Iterable[str]) -> None:
        """Pin blobs, sources, or programs with their builds. Waits out a deletion under way."""
        for batch in batches(list(set(hashes))):
            while not self._database.script("hold", self._token, _HOLD_MS, *batch):
                time.sleep(0.05)


class Turn:
    """The right to collect garbage or to reindex, which one process has at a time."""

    def __init__(self, database: Database) -> None:
        self._database, self._token = database, os.urandom(8).hex()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        if not self._step("begin"):
            raise FarmError(
                "another gc or reindex is running",
                "try again when it has ended, or a minute after it was killed",
            )
        threading.Thread(target=self._renew, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        with contextlib.suppress(FarmError):
            self._step("end")

    def seize(self, hashes: Sequence[str]) -> set[str]:
        """Those that nobody holds. Nobody can until the next call."""
        seized = self._database.script("seize", self._token, _TURN_MS, *hashes)
        if seized is None:
            raise FarmError("gc lost its turn, as Redis was away or was wiped", "run it again")
        return set(seized)

    def _renew(self) -> None:
        while not self._ended.wait(_TURN_MS / 10_000):
            with contextlib.suppress(FarmError):
                self._step("renew")

    def _step(self, step: str) -> bool:
        return bool(self._database.script("collector", step, self._token, _TURN_MS))
