"""A folder of installed binaries. docs/formats.md describes the layout."""

import contextlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from clfarm import settings
from clfarm.binaries.binary import Binary, Label, still_unfinished
from clfarm.binaries.hashed_file import FORMAT, damaged, read_hashed, with_hash
from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import ClfarmError, InputError
from clfarm.hashing import sha256
from clfarm.programs.summary import Summary
from clfarm.system import host

# The fields of `Label` and `Summary`, as the format names them.
_LABEL_KEYS = ("name", "outline", *Label._fields[2:])
_SUMMARY_KEYS = ("family", "options", "files", "lines")
_STEPS = "load"
_MOST_RELATIVES = 256
ABANDONED_SECONDS = 3600


class Folder(NamedTuple):
    root: Path
    public: bool = False
    """Whether what is written here is for other users too."""
    is_cache: bool = False
    """Whether cache_size.py looks after it. It explains no miss, as it may hold anything."""

    @classmethod
    def default(cls) -> Self:
        """Where `clfarm install` writes."""
        return cls(host.as_long_path(settings.home() / "binaries"))

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        """A folder that someone named, as a package does for all of a machine's users."""
        root = Path(os.path.abspath(os.path.expanduser(path)))
        return cls(host.as_long_path(root), public=True)

    @classmethod
    def searched(cls) -> list[Self]:
        """Where a lookup reads: the folders of `CLFARM_PATH`, then the default."""
        named = (settings.value("path") or "").split(os.pathsep)
        folders = [cls.at(path) for path in named if path]
        try:
            return [*folders, cls.default()]
        except InputError:
            # A service often has no home, and its binaries in a folder of the system's.
            if folders:
                return folders
            raise

    @property
    def manifests(self) -> Path:
        """It has a folder for each key. All fingerprints share them."""
        return self.root / "manifests"

    def path(self, fingerprint_id: str, program_id: str) -> Path:
        return self.root.joinpath(fingerprint_id, f"{program_id}.bin")

    def write(
        self, fingerprint: Fingerprint, program_id: str, label: Label, binary: Binary
    ) -> None:
        summary = dict(zip(_SUMMARY_KEYS, label.summary, strict=True))
        described = dict(zip(_LABEL_KEYS, label, strict=True)) | {"outline": summary}
        if not self.is_cache:
            described[_STEPS] = fingerprint.driver.load_steps(*binary)
        sizes = f"{fingerprint.id} {program_id} {len(binary.code)} {len(binary.extras)}"
        body = f"{sizes}\n{json.dumps(described)}\n".encode() + binary.code + binary.extras
        path = self.path(fingerprint.id, program_id)
        new = not self.is_cache and not label.failed and not path.exists()
        self._put(path, with_hash("binary", body))
        if new:
            hints = self._hints(fingerprint.id, label.summary.kernel)
            if not hints.exists():
                self._put(hints, b"")
            with open(hints, "a", encoding="utf-8", newline="") as file:
                file.write(f"{program_id} {label.summary.kernel}\n")

    def add_load_steps(self, fingerprint: Fingerprint, program_id: str) -> None:
        """To a binary that an earlier clfarm installed, since the C library needs them."""
        old = any(_STEPS not in one for one in self._described(fingerprint.id, [program_id]))
        if old and (found := self.read(fingerprint.id, program_id)):
            self.write(fingerprint, program_id, *found)

    def describe(self, fingerprint: Fingerprint) -> None:
        """Record a fingerprint's fields, so that a miss can say which one changed."""
        document = json.dumps({"format": FORMAT, "fields": fingerprint.fields}, indent=1)
        path = self.root / fingerprint.id / "fingerprint.json"
        self._put(path, document.encode())

    def sweep(self, fingerprint_id: str) -> None:
        """Remove what killed installs left. A younger file may belong to one that still runs."""
        for path in (self.root / fingerprint_id).glob("*.partial"):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                    path.unlink()

    def read(self, fingerprint_id: str, program_id: str) -> tuple[Label, Binary] | None:
        """The binary, if it is there. Every byte of it has been checked."""
        path = self.path(fingerprint_id, program_id)
        if (parts := read_hashed(path, "binary", lines=2)) is None:
            return None
        sizes, described, payload = parts
        with contextlib.suppress(ValueError, KeyError, TypeError):
            *ids, code, extras = sizes.decode().split(" ")
            if ids == [fingerprint_id, program_id] and len(payload) == int(code) + int(extras):
                split = int(code)
                return _label(json.loads(described)), Binary(payload[:split], payload[split:])
        raise damaged(path)

    def label(self, fingerprint_id: str, program_id: str) -> Label | None:
        """The label of a whole binary; None for one that is absent or cannot be used."""
        with contextlib.suppress(ClfarmError):
            if found := self.read(fingerprint_id, program_id):
                return found[0]
        return None

    def fingerprints(self) -> Iterator[Fingerprint]:
        for path in self.root.glob("*/fingerprint.json"):
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                fingerprint = Fingerprint(json.loads(path.read_bytes())["fields"])
                if fingerprint.id == path.parent.name:
                    yield fingerprint

    def program_ids(self, fingerprint_id: str) -> list[str]:
        return sorted(path.stem for path in (self.root / fingerprint_id).glob("*.bin"))

    def relatives(self, fingerprint_id: str, kernel: str) -> Iterator[Summary]:
        """The summaries of the newest programs that begin with this kernel, to explain a miss."""
        try:
            lines = self._hints(fingerprint_id, kernel).read_text("utf-8", "replace").splitlines()
        except OSError:
            return
        ids = [line[:64] for line in reversed(lines) if line[65:] == kernel]
        for label in self.unchecked_labels(fingerprint_id, ids[:_MOST_RELATIVES]):
            yield label.summary

    def unchecked_labels(self, fingerprint_id: str, program_ids: Iterable[str]) -> Iterator[Label]:
        """Without reading the binaries. One that cannot be read is left out."""
        for described in self._described(fingerprint_id, program_ids):
            with contextlib.suppress(KeyError, TypeError):
                yield _label(described)

    def _described(self, fingerprint_id: str, program_ids: Iterable[str]) -> Iterator[Any]:
        for program_id in program_ids:
            with (
                contextlib.suppress(OSError, ValueError),
                open(self.path(fingerprint_id, program_id), "rb") as file,
            ):
                head = [file.readline() for _ in range(3)]
                yield json.loads(head[2])

    def _put(self, path: Path, data: bytes) -> None:
        from clfarm.files import write_atomically

        write_atomically(path, data, public=self.public)

    def _hints(self, fingerprint_id: str, kernel: str) -> Path:
        return self.root / fingerprint_id / "families" / sha256(kernel.encode())[:2]


def _label(described: dict[str, Any]) -> Label:
    summary = {"lines": "", **described["outline"]}
    described["outline"] = Summary(*(summary[key] for key in _SUMMARY_KEYS))
    described["unfinished"] = still_unfinished(described.get("unfinished"))
    fields = zip(Label._fields, _LABEL_KEYS, strict=True)
    return Label(**{field: described[key] for field, key in fields if key in described})
