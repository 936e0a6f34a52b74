"""Files that several processes share: written in one step, and locked."""

import contextlib
import os
from pathlib import Path

from clfarm.system import host

FILE_TIME_STEP = 2.0
"""Some file systems keep times in steps of so many seconds."""


def write_atomically(
    path: str | Path,
    data: bytes | memoryview,
    *,
    mode: int = 0o666,
    durable: bool = False,
    public: bool = False,
) -> None:
    """A reader sees the old file or the new one, never a part. Folders on the way are made.

    `durable` also survives a power cut. `public` lets everyone read it, whatever the umask.
    """
    partial = f"{path}.{os.urandom(6).hex()}.partial"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        descriptor = os.open(partial, flags, mode)
    except FileNotFoundError:
        make_folder(Path(path).parent, public=public)
        descriptor = os.open(partial, flags, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(descriptor)
        if public:
            _permit(partial, 0o444)
        host.replace_file(partial, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError):
            error.filename = str(path)
        raise


def make_folder(path: Path, *, public: bool = False) -> None:
    """With its parents. A folder that is there already keeps its permissions."""
    new = [folder for folder in (path, *path.parents) if public and not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for folder in new:
        _permit(folder, 0o555)


def _permit(path: str | Path, rights: int) -> None:
    if (mode := os.stat(path).st_mode) & rights != rights:
        os.chmod(path, mode | rights)


class FileLock(contextlib.AbstractContextManager["FileLock"]):
    """Held from its making until `close`, or until the process dies.

    Without `wait`, a lock that another holds raises `BlockingIOError`.
    """

    def __init__(
        self, path: str | Path, *, shared: bool = False, wait: bool = True, create: bool = True
    ) -> None:
        self._held = host.lock(path, shared=shared, wait=wait, create=create)

    def close(self) -> None:
        host.unlock(self._held)

    def __exit__(self, *exception: object) -> None:
        self.close()


def folder_lock(folder: Path) -> contextlib.AbstractContextManager[object]:
    """It leaves no file behind. NFS cannot lock a folder, and goes without."""
    try:
        return FileLock(folder, create=False)
    except OSError:
        return contextlib.nullcontext()
