"""A recording on disk. docs/formats.md describes the format."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from clfarm import records
from clfarm.errors import DamagedError, InputError
from clfarm.files import folder_lock, write_atomically
from clfarm.hashing import sha256
from clfarm.intercept.recorded_program import Recorded, Use
from clfarm.programs import options
from clfarm.programs.call import Call
from clfarm.programs.paths import AnyCase
from clfarm.programs.program import NEWEST_VERSION, File, Program
from clfarm.programs.reading import checked_text, read_bytes
from clfarm.programs.snapshot import Snapshot
from clfarm.text import decode, exact_bytes, exact_text

_REMEDY = "restore the file, or delete the program's JSON file and record the program again"


class _SourceFile(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    sha256: records.Sha256
    includes: tuple[int | None, ...] = ()
    scope: int | None = None


class _ProgramFile(records.Record, frozen=True):
    """Its format is the program's version."""

    newest = NEWEST_VERSION
    name: str
    id: records.Sha256
    options: tuple[str, ...]
    files: Annotated[tuple[_SourceFile, ...], msgspec.Meta(min_length=1)]
    devices: Annotated[tuple[Use, ...], msgspec.Meta(min_length=1)]
    search: dict[str, int] = {}  # noqa: RUF012
    scopes: tuple[dict[str, int], ...] = ()
    names: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    call: Call | msgspec.UnsetType = msgspec.UNSET


class Recording(NamedTuple):
    root: Path

    def programs(self) -> list[Recorded]:
        """Every program, each checked against its id."""
        return [self._read(path) for path in sorted((self.root / "programs").glob("*.json"))]

    def create(self) -> None:
        """Make the folder, or check the one that is there, before an application runs."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root} is not a folder", "give --record a folder")
        self.root.mkdir(parents=True, exist_ok=True)
        if not os.access(self.root, os.W_OK):
            raise InputError(f"cannot write in {self.root}", "give --record another folder")
        self.programs()

    def add(self, recorded: Recorded, *, only_new: bool = False) -> None:
        """Join a program with what is known of it. Several runs may do so at once."""
        snapshot = recorded.snapshot
        ending = f"-{snapshot.id[:12]}.json"
        with folder_lock(self.root):
            if path := next((self.root / "programs").glob(f"*{ending}"), None):
                known = self._read(path)
                if not only_new and (recorded := known.updated(recorded)) != known:
                    self._write(path, recorded)
                return
            # This sorts its devices, and drops any that is named twice.
            recorded = recorded.updated(recorded)
            for file, text in zip(_files(recorded), snapshot.texts, strict=True):
                write_atomically(self._place(file), exact_bytes(text))
            self._write(self.root / "programs" / (_plain(recorded.name) + ending), recorded)

    def _write(self, path: Path, recorded: Recorded) -> None:
        program = recorded.snapshot.program
        entry = _ProgramFile(
            recorded.name,
            recorded.snapshot.id,
            program.options,
            _files(recorded),
            recorded.uses,
            dict(program.search),
            tuple(map(dict, program.scopes)),
            program.names or msgspec.UNSET,
            program.call or msgspec.UNSET,
            format=program.version,
        )
        text = msgspec.json.format(entry.encode(), indent=1)
        # A size to a line reads better than a number to a line.
        text = re.sub(rb"\[\n[\d,\s]+\]", lambda match: re.sub(rb"\s+", b"", match[0]), text)
        write_atomically(path, text + b"\n")

    def _read(self, path: Path) -> Recorded:
        try:
            entry = records.decode(_ProgramFile, decode(path.read_bytes()), str(path))
        except DamagedError as error:
            raise InputError(error.cause, _REMEDY) from error
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}", _REMEDY) from error
        files = tuple(File(file.sha256, file.includes, file.scope) for file in entry.files)
        graph = (entry.options, files, entry.search, entry.scopes)
        program = Program(*graph, entry.format, entry.names or (), entry.call or None)
        if program.identify() != entry.id:
            raise InputError(f"{path} was edited, and no longer matches its id", _REMEDY)
        if not program.call:
            options.check(program.options)
        texts = tuple(self._text(file) for file in entry.files)
        paths = tuple(file.name for file in entry.files)
        return Recorded(entry.name, Snapshot(entry.id, program, texts, paths), entry.devices)

    def _text(self, file: _SourceFile) -> str:
        path = self._place(file)
        if not path.exists():
            # Windows keeps one file for two names that differ only in case.
            path = Path(AnyCase().find(str(path.parent), path.name) or path)
        try:
            for text in _as_recorded(read_bytes(str(path), str(path)), str(path)):
                if sha256(exact_bytes(text)) == file.sha256:
                    return text
        except InputError as error:
            raise InputError(error.cause, _REMEDY) from error
        raise InputError(f"{path} was edited, and no longer matches the recorded source", _REMEDY)

    def _place(self, file: _SourceFile) -> Path:
        stem, suffix = os.path.splitext(_plain(file.name))
        return self.root / "sources" / f"{stem}-{file.sha256[:12]}{suffix}"


def _as_recorded(data: bytes, label: str) -> Iterator[str]:
    """What a file may have been before Git or an editor changed its line ends."""
    yield (text := exact_text(data))
    yield (text := text.replace("\r\n", "\n"))
    yield text.replace("\n", "\r\n")
    yield checked_text(data, label)


def _files(recorded: Recorded) -> tuple[_SourceFile, ...]:
    files = recorded.snapshot.program.files
    return tuple(
        _SourceFile(label, *file) for label, file in zip(recorded.labels, files, strict=True)
    )


def _plain(name: str) -> str:
    """A name that every file system takes, and that is neither hidden nor a path."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name)[-80:].strip("._-") or "source"
