"""One fingerprint's part of a folder, as it serves a family. docs/formats.md has the format."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from clfarm.binaries.folder import Folder
from clfarm.binaries.hashed_file import damaged
from clfarm.devices.family import Family, rules_of
from clfarm.devices.fingerprint import Fingerprint
from clfarm.hashing import sha256

FORMAT = 1
"""Also the version of the self-test, whose kernels and answers a check must know."""
_CLAIM, _SELF_TEST = "family.json", "self-test"


class FamilyFolder(NamedTuple):
    folder: Folder
    family: Family
    self_test_sha256: str

    @classmethod
    def read(cls, folder: Folder, fingerprint_id: str) -> Self | None:
        """None where the binaries claim no family, or one that this clfarm cannot check."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            with open(os.path.join(folder.root, fingerprint_id, _CLAIM), "rb") as file:
                claim = json.load(file)
            built_for = Fingerprint(claim["fields"])
            if (claim["format"], built_for.id) == (FORMAT, fingerprint_id) and rules_of(built_for):
                return cls(folder, Family(str(claim["name"]), built_for), str(claim["self_test"]))
        return None

    @classmethod
    def write(cls, folder: Folder, family: Family, self_test: bytes) -> Self:
        from clfarm.files import write_atomically

        part = cls(folder, family, sha256(self_test))
        claim = {"format": FORMAT, "name": family.name, "self_test": part.self_test_sha256}
        document = json.dumps(claim | {"fields": family.built_for.fields}, indent=1)
        write_atomically(part._path(_SELF_TEST), self_test, public=folder.public)
        write_atomically(part._path(_CLAIM), document.encode(), public=folder.public)
        return part

    @classmethod
    def find(cls, folders: Iterable[Folder], program_id: str = "") -> Iterator[Self]:
        """All of them, or those that have this program."""
        for folder in folders:
            root = str(folder.root)
            with contextlib.suppress(OSError):
                for name in os.listdir(root):
                    path = os.sep.join((root, name, f"{program_id}.bin"))
                    if not program_id or os.access(path, os.F_OK):
                        yield from filter(None, [cls.read(folder, name)])

    @property
    def key(self) -> str:
        """Names it in the results of checks."""
        return f"{self.family.built_for.id} {self.self_test_sha256[:16]}"

    def self_test(self) -> bytes:
        with contextlib.suppress(OSError):
            if sha256(code := self._path(_SELF_TEST).read_bytes()) == self.self_test_sha256:
                return code
        raise damaged(self._path(_SELF_TEST))

    def macro_values(self) -> dict[str, dict[str, set[str | None]]]:
        """By `-cl-std`, the predefined macros that any of its programs can see."""
        seen: dict[str, dict[str, set[str | None]]] = {}
        fingerprint_id = self.family.built_for.id
        for label in self.folder.unchecked_labels(
            fingerprint_id, self.folder.program_ids(fingerprint_id)
        ):
            for standard, values in (label.macros or {}).items():
                names = seen.setdefault(standard, {})
                for name, value in values.items():
                    names.setdefault(name, set()).add(value)
        return seen

    def _path(self, name: str) -> Path:
        return self.folder.root / self.family.built_for.id / name
