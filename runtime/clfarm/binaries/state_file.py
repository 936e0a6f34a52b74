"""A file in the user's home that a process keeps in memory if it cannot write there."""

import contextlib
import os
from pathlib import Path

from clfarm import settings
from clfarm.errors import InputError

_unsaved: dict[tuple[str, ...], bytes] = {}


class StateFile:
    def __init__(self, *names: str) -> None:
        """`names` lead from the home to the file."""
        self._names = names

    @property
    def path(self) -> Path:
        return settings.home().joinpath(*self._names)

    def read(self) -> bytes:
        """Empty if there is none."""
        with contextlib.suppress(OSError, InputError):
            return _unsaved.get(self._names) or self.path.read_bytes()
        return b""

    def write(self, data: bytes) -> None:
        from clfarm.files import write_atomically

        try:
            write_atomically(self.path, data)
            _unsaved.pop(self._names, None)
        except (OSError, InputError):
            _unsaved[self._names] = data

    def remove(self) -> None:
        _unsaved.pop(self._names, None)
        with contextlib.suppress(OSError, InputError):
            os.unlink(self.path)
