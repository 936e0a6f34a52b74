"""The manifests in a folder of installed binaries. All fingerprints share them."""

import contextlib
import json
import os
import re
from collections.abc import Iterator

from clfarm.binaries.folder import Folder
from clfarm.binaries.hashed_file import read_hashed, update_hashed
from clfarm.errors import ClfarmError
from clfarm.programs.manifests.manifest import Manifest

_PLACE = "manifests"


def write_manifest(folder: Folder, program_id: str, text: str) -> None:
    """One that is for another program, or cannot be read, is left out."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        manifest: Manifest = json.loads(text)
        for key in manifest["keys"] if manifest["program"] == program_id else ():
            if re.fullmatch(r"[0-9a-f]{32}-[0-9a-f]{16}", key):
                path = folder.root.joinpath(_PLACE, key, program_id)
                update_hashed(path, "manifest", text.encode(), public=folder.public)


def find_manifests(folder: Folder, key: str) -> Iterator[Manifest]:
    """The newest first. A damaged one only costs a scan."""
    place = folder.root.joinpath(_PLACE, key)
    try:
        entries = sorted(os.scandir(place), key=lambda entry: -entry.stat().st_mtime)
    except OSError:
        return
    for entry in entries:
        with contextlib.suppress(ClfarmError, ValueError):
            yield json.loads(read_hashed(place / entry.name, "manifest") or b"")


def prune_manifests(folder: Folder) -> None:
    """Remove those whose program has no binary left."""
    installed = {path.stem for path in folder.root.glob("*/*.bin")}
    for path in folder.root.glob(f"{_PLACE}/*/*"):
        if path.name not in installed:
            with contextlib.suppress(OSError):
                path.unlink()
                path.parent.rmdir()
