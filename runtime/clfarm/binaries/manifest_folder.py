"""Writing and removing the manifests in a folder of installed binaries."""

import contextlib
import json
import re

from clfarm.binaries.folder import Folder
from clfarm.binaries.hashed_file import update_hashed
from clfarm.programs.manifests.manifest import Manifest


def write_manifest(folder: Folder, program_id: str, text: str) -> None:
    """One that is for another program, or cannot be read, is left out."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        manifest: Manifest = json.loads(text)
        for key in manifest["keys"] if manifest["program"] == program_id else ():
            if re.fullmatch(r"[0-9a-f]{32}-[0-9a-f]{16}", key):
                path = folder.manifests / key / program_id
                update_hashed(path, "manifest", text.encode(), public=folder.public)


def prune_manifests(folder: Folder) -> None:
    """Remove those whose program has no binary left."""
    installed = {path.stem for path in folder.root.glob("*/*.bin")}
    for path in folder.manifests.glob("*/*"):
        if path.name not in installed:
            with contextlib.suppress(OSError):
                path.unlink()
                path.parent.rmdir()
