"""Finding a portable program by an installed manifest, with no scan of its includes."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from clfarm.binaries.folder import Folder
from clfarm.binaries.hashed_file import read_hashed
from clfarm.errors import ClfarmError, InputError
from clfarm.hashing import sha256
from clfarm.programs import options
from clfarm.programs.manifests.check import ManifestCheck
from clfarm.programs.manifests.keys import lookup_keys
from clfarm.programs.paths import shown
from clfarm.programs.reading import TEXT_NAME, Source, checked_text, read_source
from clfarm.text import exact_bytes

if TYPE_CHECKING:
    from clfarm.programs.manifests.manifest import Manifest


class MatchedProgram:
    """A program whose manifest holds: enough of a snapshot to load it, but not to compile it."""

    def __init__(
        self, program_id: str, text: str, arguments: Sequence[str], found: Mapping[int, str]
    ) -> None:
        self.id, self.text, self.arguments, self._found = program_id, text, arguments, found
        self.aliases: Mapping[str, str] = {}

    @property
    def paths(self) -> list[str]:
        """Empty for a file that the manifest leaves out."""
        base, paths = os.getcwd(), [TEXT_NAME, *[""] * max(self._found)]
        for number, path in self._found.items():
            if path:
                paths[number] = shown(os.path.abspath(path), base)
        return paths


def matching_programs(source: Source, words: Sequence[str]) -> Iterator[MatchedProgram]:
    """Bad input yields nothing, and is left for the scan to report."""
    with contextlib.suppress(InputError, OSError):
        if isinstance(source, str | bytes):
            path, text = None, checked_text(source, TEXT_NAME)
        else:
            text = read_source(path := os.fspath(source), path)
        parsed = options.parse(words)
        keys, check = lookup_keys(sha256(exact_bytes(text)), parsed.arguments), None
        for folder, key in itertools.product(Folder.searched(), keys):
            for manifest in _manifests(folder, key):
                check = check or ManifestCheck(path, parsed)
                if (found := check.paths(manifest)) is not None:
                    yield MatchedProgram(manifest["program"], text, parsed.arguments, found)


def _manifests(folder: Folder, key: str) -> Iterator[Manifest]:
    """The newest first. A damaged one only costs a scan."""
    place = folder.manifests / key
    try:
        entries = sorted(os.scandir(place), key=lambda entry: -entry.stat().st_mtime)
    except OSError:
        return
    for entry in entries:
        with contextlib.suppress(ClfarmError, ValueError):
            if parts := read_hashed(place / entry.name, "manifest"):
                yield json.loads(parts[0])
