"""Writing a call's directories: joined by symbolic links, or as copies where there are none."""

import errno
import os
from collections.abc import Sequence

from clfarm.errors import DamagedError
from clfarm.programs import limits
from clfarm.programs.call import Call
from clfarm.programs.paths import ALIAS, can_be_written
from clfarm.system import host


class CallFolders:
    def __init__(self, call: Call, top: str) -> None:
        self._call, self._top = call, top
        self._chains = [_chain(call, number) for number in range(len(call.directories))]
        self.places = [f"{top}/{_path(chain)}" for chain in self._chains]
        """Where each directory lies. No link can stand for `..`, so that is the real parent."""
        self._written: dict[int, str] = {}
        self._copies = 0

    def alias(self, number: int) -> str:
        """A directory's path from the top, for a compiler to use."""
        linked = host.HAS_SYMLINKS or number >= len(self._chains)
        return _path([number] if linked else self._chains[number])

    def write(self, data: Sequence[bytes]) -> None:
        """`data` has the bytes of each file."""
        try:
            for place in self.places:
                os.makedirs(place, exist_ok=True)
            for number, place in enumerate(self.places):
                if host.HAS_SYMLINKS and place != (alias := f"{self._top}/{self.alias(number)}"):
                    os.symlink(place, alias)
                self._fill(place, [number], data)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENAMETOOLONG):
                raise
            raise _unwritable(str(error.strerror)) from error

    def _fill(self, place: str, way: list[int], data: Sequence[bytes]) -> None:
        """`way` has the directories that this copy lies in, and last its own."""
        directory = self._call.directories[way[-1]]
        for name, number in directory.folders.items():
            if name == "..":
                continue
            if host.HAS_SYMLINKS:
                os.symlink(self.places[number], _entry(place, name))
            # A folder may be reached from inside itself, and one turn is copied.
            elif way.count(number) < 2:
                self._copies += 1
                if self._copies > 4 * limits.FILES:
                    raise _unwritable("its folders are linked in too many ways")
                os.makedirs(copy := _entry(place, name), exist_ok=True)
                self._fill(copy, [*way, number], data)
        for name, number in directory.files.items():
            path, first = _entry(place, name), self._written.get(number)
            if first is None:
                with open(self._written.setdefault(number, path), "xb") as file:
                    file.write(data[number])
            # Where case is ignored, it may be there already under another spelling.
            elif not (os.path.exists(path) and os.path.samefile(first, path)):
                os.link(first, path)


def _chain(call: Call, number: int) -> list[int]:
    chain = [number]
    while (parent := call.directories[chain[0]].folders.get("..")) is not None:
        if parent in chain:
            raise DamagedError("a folder of the program is its own parent", "record it again")
        chain.insert(0, parent)
    return chain


def _path(chain: Sequence[int]) -> str:
    return "/".join(f"{ALIAS}{link}" for link in chain)


def _entry(place: str, stored: str) -> str:
    try:
        if can_be_written(name := os.fsdecode(stored.encode("latin-1"))):
            return f"{place}/{name}"
    except UnicodeDecodeError:
        pass
    raise _unwritable(f"this system has no file named {stored!r}")


def _unwritable(why: str) -> DamagedError:
    cause = f"the program's files cannot have the names that it gives: {why}"
    return DamagedError(cause, "record it again")
