"""From a snapshot to its manifest."""

import json

from clfarm.programs.manifests.of_call import call_manifest
from clfarm.programs.manifests.of_portable import portable_manifest
from clfarm.programs.snapshot import Snapshot


def manifest_text(snapshot: Snapshot) -> str:
    """As JSON, in which it travels and is stored. Empty for a program that only a scan can find."""
    call = snapshot.program.call
    manifest = call_manifest(snapshot, call) if call else portable_manifest(snapshot)
    return json.dumps(manifest, separators=(",", ":")) if manifest else ""
