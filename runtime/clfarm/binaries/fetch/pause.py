"""Leaving a source alone after it has failed. All processes with this home and host take part."""

import contextlib
import json
import socket
import time
from typing import NamedTuple

from clfarm.binaries.state_file import StateFile
from clfarm.hashing import sha256
from clfarm.text import exact_bytes

FORMAT = 1
_FIRST_SECONDS, _MOST_SECONDS = 60.0, 900.0


class _Failure(NamedTuple):
    at: float
    seconds: float
    why: str

    def is_within(self, seconds: float) -> bool:
        # A clock that was set back must not make it last.
        return 0 <= time.time() - self.at < seconds


class Pause:
    def __init__(self, *source: str) -> None:
        """Hosts that share a home may not share a network, so each has its own."""
        name = sha256(exact_bytes("\n".join((socket.gethostname(), *source))))[:32]
        self._file = StateFile("paused", f"{name}.json")

    def reason(self) -> str | None:
        """Why the source is not to be asked now."""
        if (last := self._last()) and last.is_within(last.seconds):
            until = time.strftime("%H:%M:%S", time.localtime(last.at + last.seconds))
            return f"it is left alone until {until} ({last.why})"
        return None

    def start(self, why: str) -> float | None:
        """For how many seconds; None if one is under way. Each failure in a row doubles it."""
        last, seconds = self._last(), _FIRST_SECONDS
        if last and last.is_within(last.seconds):
            return None
        if last and last.is_within(last.seconds + _MOST_SECONDS):
            seconds = min(2 * last.seconds, _MOST_SECONDS)
        failure = _Failure(time.time(), seconds, why)
        self._file.write(json.dumps({"format": FORMAT, **failure._asdict()}).encode())
        return seconds

    def end(self) -> None:
        """The source works, so its next failure counts as the first."""
        if not self.reason():
            self._file.remove()

    def _last(self) -> _Failure | None:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            stored = json.loads(self._file.read())
            if stored["format"] == FORMAT:
                seconds = min(float(stored["seconds"]), _MOST_SECONDS)
                return _Failure(float(stored["at"]), seconds, str(stored["why"]))
        return None
