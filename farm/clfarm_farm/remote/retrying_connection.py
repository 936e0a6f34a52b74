"""A connection for commands, which would rather slow down than fail at a token's rate."""

import itertools
import time
from typing import Any

from clfarm.binaries.server.connection import ServerConnection
from clfarm.errors import LimitError, TooLargeError

_PAUSE_SECONDS = 1.0
_MOST_TRIES = 60


class RetryingConnection(ServerConnection):
    _closed = False

    def fetch(
        self, target: str, body: bytes | None = None, *, retry: bool = True, **limits: Any
    ) -> bytes:
        """`retry` is for a request whose only limit is the rate."""
        tries = itertools.count(1)
        while True:
            try:
                return super().fetch(target, body, **limits)
            except TooLargeError:
                raise
            except LimitError:
                if not retry or self._closed or next(tries) == _MOST_TRIES:
                    raise
            time.sleep(_PAUSE_SECONDS)

    def close(self) -> None:
        self._closed = True
        super().close()
