"""Downloading what a server has offered."""

import itertools
import random
import time
from collections.abc import Callable
from functools import partial

from clfarm.binaries.binary import Binary
from clfarm.binaries.binary_source import UnavailableError
from clfarm.binaries.server.connection import ServerConnection
from clfarm.binaries.server.messages import BinaryOffer
from clfarm.deadline import Deadline
from clfarm.errors import DamagedError, LimitError
from clfarm.records import Blob

Limit = Callable[[int], Deadline | None]
"""Gives the deadline for a download of so many bytes."""
_MOST_SELF_TEST_BYTES = 64 * 2**20
_MOST_TRIES, _PAUSE_SECONDS = 15, 0.7


def download_binary(
    connection: ServerConnection,
    fingerprint_id: str,
    program_id: str,
    offer: BinaryOffer,
    limit: Limit = lambda size: None,
) -> Binary:
    def part(blob: Blob | None) -> bytes:
        if not blob:
            return b""
        target = f"/binaries/{fingerprint_id}/{program_id}/{blob.sha256}"
        return _download(connection, target, blob.size, partial(limit, blob.size))

    return Binary(part(offer.code), part(offer.extras))


def download_self_test(
    connection: ServerConnection, fingerprint_id: str, limit: Limit = lambda size: None
) -> bytes:
    return _download(
        connection, f"/self-tests/{fingerprint_id}", _MOST_SELF_TEST_BYTES, partial(limit, 0)
    )


def _download(
    connection: ServerConnection, target: str, most: int, deadline: Callable[[], Deadline | None]
) -> bytes:
    """The server has just made the offer, so one that says it is busy is worth waiting for."""
    tries = itertools.count(1)
    while True:
        try:
            return connection.fetch(target, deadline=deadline(), most=most)
        except LimitError:
            if next(tries) == _MOST_TRIES:
                raise
        except DamagedError as error:
            # The farm has replaced it since, or has found it damaged and now lacks it.
            raise UnavailableError(str(error)) from error
        time.sleep(_PAUSE_SECONDS * random.uniform(0.5, 1.5))
