"""Finding a portable program by an installed manifest, with no scan of its includes."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence

from clfarm.binaries.folder import Folder
from clfarm.binaries.manifest_folder import find_manifests
from clfarm.errors import InputError
from clfarm.programs import options
from clfarm.programs.manifests.check import ManifestCheck
from clfarm.programs.manifests.manifest import lookup_keys
from clfarm.programs.program import Program, sha256
from clfarm.programs.reading import TEXT_NAME, Source, checked_text, read_source
from clfarm.programs.snapshot import Snapshot
from clfarm.text import exact_bytes


def matching_programs(source: Source, words: Sequence[str]) -> Iterator[Snapshot]:
    """Each has its id, options, source and paths: enough to load it, but not to compile it.

    Bad input yields nothing, and is left for the scan to report.
    """
    with contextlib.suppress(InputError, OSError):
        if isinstance(source, str | bytes):
            path, text = None, checked_text(source, TEXT_NAME)
        else:
            text = read_source(path := os.fspath(source), path)
        parsed = options.parse(words)
        options.check(parsed.arguments)
        keys, check = lookup_keys(sha256(exact_bytes(text)), parsed.arguments), None
        for folder, key in itertools.product(Folder.searched(), keys):
            for manifest in find_manifests(folder, key):
                check = check or ManifestCheck(path, parsed)
                if (found := check.paths(manifest)) is not None:
                    found[0] = found[0] if path else TEXT_NAME
                    paths = tuple(found.get(number, "") for number in range(max(found) + 1))
                    program = Program(parsed.arguments, (), {}, ())
                    yield Snapshot(manifest["program"], program, (text,), paths)
