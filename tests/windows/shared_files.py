"""Runs on Windows: writes, locks and removes files that are open, and prints what came of it."""

import contextlib
import json
import os
import threading
from pathlib import Path

from clfarm.binaries.folder import Folder
from clfarm.binaries.inventory import device_folders
from clfarm.devices.fingerprint import Fingerprint
from clfarm.files import FileLock, folder_lock, write_atomically


def is_free(path, **how):
    with contextlib.suppress(BlockingIOError), FileLock(path, wait=False, **how):
        return True
    return False


seen = {}
(folder := Path("shared")).mkdir()
(path := folder / "file").write_bytes(b"old")
with path.open("rb"):
    write_atomically(path, b"while it stays open")
seen["stays open"] = path.read_text()
threading.Timer(0.2, path.open("rb").close).start()
write_atomically(path, b"after a reader")
seen["is closed"] = path.read_text()

with FileLock(path):
    seen["exclusive"] = [is_free(path), is_free(path, shared=True)]
with FileLock(path, shared=True):
    seen["shared"] = [is_free(path), is_free(path, shared=True)]
with folder_lock(folder):
    seen["folder"] = [is_free(folder, create=False)]
seen["folder"].append(is_free(folder, create=False))
seen["left"] = os.listdir(folder)

binaries, gone = Folder(Path("binaries")), Fingerprint({"device": "gone"})
binaries.describe(gone)
with binaries.path(gone.id, "a").open("wb"):
    device_folders([binaries])[0].remove()
seen["pruned"] = [len(device_folders([binaries]))]
device_folders([binaries])[0].remove()
seen["pruned"].append(len(device_folders([binaries])))
print(json.dumps(seen))
