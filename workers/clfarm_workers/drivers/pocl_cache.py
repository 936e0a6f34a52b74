"""PoCL's cache during a build, and how a fork is made to compile only some of the kernels.

Asked for a binary, PoCL (3.1 to 7.1) compiles every kernel's file that its cache lacks, one after
another. It has no call that compiles one kernel. So each fork gets a cache of its own, where an
empty library takes the place of every file that the fork should skip.
"""

import contextlib
import ctypes
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from clfarm_workers.drivers import empty_library

VARIABLE = "POCL_CACHE_DIR"
GENERIC = "0-0-0"
# PoCL 7.1 hashes a longer kernel name in its cache, so no fork can be made to skip that kernel.
LONGEST_PLAIN_NAME = 59
_LONGEST_FILE_NAME = 255


class Version(NamedTuple):
    """One file of machine code: a kernel's generic code, or its code for one kind of launch."""

    kernel: str
    name: str = GENERIC


def name_by_descriptor() -> None:
    """PoCL reads the cache's path once. A fork can still make this path lead to another folder."""
    descriptor = os.open(os.environ[VARIABLE], os.O_RDONLY)
    # The linker is given paths under it.
    os.set_inheritable(descriptor, True)
    os.environ[VARIABLE] = f"/proc/self/fd/{descriptor}"


class Cache:
    """Of the program that PoCL built last."""

    def __init__(self, kernels: Sequence[str], scratch: Path) -> None:
        self.root, self._kernels, self._scratch = Path(os.environ[VARIABLE]), kernels, scratch
        self.bitcode = max(self.root.glob("*/*/program.bc"), key=lambda f: f.stat().st_mtime_ns)
        self._program = self.bitcode.parent.relative_to(self.root)
        self._empty = scratch / "empty.so"

    def new_root(self) -> Path:
        """For a fork."""
        if not self._empty.exists():
            symbols = [f"_pocl_kernel_{kernel}_workgroup" for kernel in self._kernels]
            self._empty.write_bytes(empty_library.with_symbols(symbols))
        return Path(tempfile.mkdtemp(dir=self._scratch))

    @contextlib.contextmanager
    def lacking(self, root: Path, versions: Collection[Version]) -> Iterator[None]:
        """In a fork: make `root` PoCL's cache, with only these versions left to compile."""
        _link(self.bitcode, root / self._program / self.bitcode.name)
        self._link_hashed(self.root, root)
        kernels = {k for k in self._kernels if len(f"{k}.so") <= _LONGEST_FILE_NAME}
        for name in {GENERIC, *(version.name for version in versions)}:
            for kernel in kernels:
                if (other := Version(kernel, name)) not in versions:
                    _link(self._empty, self.file(root, other))
        os.dup2(os.open(root, os.O_RDONLY), int(self.root.name))
        yield
        # The worker would have thousands of these to remove, on one core.
        for kernel in kernels - {version.kernel for version in versions}:
            shutil.rmtree(root / self._program / kernel)

    def take_from(self, root: Path, versions: Iterable[Version]) -> None:
        for version in versions:
            _link(self.file(root, version), self.file(self.root, version))
        self._link_hashed(root, self.root)

    def seconds(
        self, root: Path, versions: Iterable[Version], start: float
    ) -> dict[Version, float]:
        """How long each took that is there. One process made them in turn, from `start` on."""
        files = {version: self.file(root, version) for version in versions}
        written = sorted((f.stat().st_mtime, v) for v, f in files.items() if os.path.exists(f))
        starts = (start, *(end for end, _ in written))
        return {v: max(end - began, 0.0) for (end, v), began in zip(written, starts, strict=False)}

    def leave_out(self, version: Version) -> None:
        """Have PoCL make a binary without this file.

        PoCL wants the path to exist and to load, and packs only regular files. A library that is
        loaded already is found by its path, without another look at the disk.
        """
        _link(self._empty, file := self.file(self.root, version))
        ctypes.CDLL(str(file))
        file.unlink()
        file.mkdir()

    def _link_hashed(self, root: Path, other: Path) -> None:
        """Copy the files of the kernels whose names PoCL has hashed."""
        for file in (root / self._program).glob("*.*/*/*.so"):
            if not (new := other / file.relative_to(root)).exists():
                _link(file, new)

    def file(self, root: Path, version: Version) -> Path:
        return root.joinpath(self._program, *version, f"{version.kernel}.so")


def _link(file: Path, new: Path) -> None:
    new.parent.mkdir(parents=True, exist_ok=True)
    os.link(file, new)
