"""A small file system that a test may fill."""

import contextlib
import shutil
import subprocess

import pytest


@contextlib.contextmanager
def small_disk(folder, size):
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "small", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a file system")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder, leaving=0):
    """Returns the file whose removal makes room again."""
    filler = folder / "filler"
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(shutil.disk_usage(folder).free - leaving))
    return filler
